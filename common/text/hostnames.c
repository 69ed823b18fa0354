/* SPDX-License-Identifier: MIT */
#include "common/text/hostnames.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/text/sanitize.h"

#define DIGITS_MAX 9
#define BRACKETS_MAX 4 /* in one name */

struct range {
    int low;
    int high;
    int width; /* that of `low`, with its leading zeros */
};

/* The size of the expansion of one pattern, which is an item between top-level commas. */
struct expansion {
    long names;    /* at most HOSTNAMES_MAX + 1 */
    size_t length; /* an upper bound for the longest name */
};

/* The read_ functions return where they stopped, or NULL for a syntax error. */
static const char *read_number(const char *at, int *number)
{
    size_t digits = strspn(at, "0123456789");

    if (digits == 0 || digits > DIGITS_MAX)
        return NULL;
    for (*number = 0; digits > 0; digits--)
        *number = *number * 10 + (*at++ - '0');
    return at;
}

static const char *read_range(const char *at, struct range *range)
{
    const char *end = read_number(at, &range->low);

    if (!end)
        return NULL;
    range->width = (int)(end - at);
    range->high = range->low;
    if (*end == '-')
        end = read_number(end + 1, &range->high);
    return end && range->high >= range->low && (*end == ',' || *end == ']') ? end : NULL;
}

static long capped(long names)
{
    return names > HOSTNAMES_MAX ? HOSTNAMES_MAX + 1 : names;
}

static const char *read_bracket(const char *at, struct expansion *expansion)
{
    struct range range;
    long numbers = 0;

    while (*at != ']') {
        at = read_range(at + 1, &range);
        if (!at)
            return NULL;
        numbers = capped(numbers + range.high - range.low + 1);
    }
    expansion->names = capped(expansion->names * numbers);
    expansion->length += DIGITS_MAX;
    return at + 1;
}

static const char *read_pattern(const char *at, struct expansion *expansion)
{
    int brackets = 0;

    *expansion = (struct expansion){.names = 1};
    while (at && *at && *at != ',') {
        if (*at == '[' && ++brackets <= BRACKETS_MAX) {
            at = read_bracket(at, expansion);
        } else if (isalnum((unsigned char)*at) || strchr("._-", *at)) {
            expansion->length++;
            at++;
        } else {
            return NULL;
        }
    }
    return expansion->length < HOSTNAME_SIZE ? at : NULL;
}

int hostnames_check(const char *list, struct error *error)
{
    struct expansion expansion;
    long names = 0;

    for (const char *at = list; *at; at += *at == ',') {
        at = read_pattern(at, &expansion);
        if (!at)
            return error_set(error, "%s is not a list of nodes: write it like n[1-4],n7",
                             SANITIZED(list, 48));
        names += expansion.names;
        if (names > HOSTNAMES_MAX)
            return error_set(error, "%s names too many nodes: the limit is %d", SANITIZED(list, 48),
                             HOSTNAMES_MAX);
    }
    return 0;
}

struct walk {
    char name[HOSTNAME_SIZE];
    hostname_visitor *visit;
    void *arg;
};

/* Visits each name that starts with the first `length` bytes of walk->name and continues as the
 * pattern at `at` allows. */
static void expand(struct walk *walk, size_t length, const char *at)
{
    size_t plain = strcspn(at, "[,");
    struct range range;

    memcpy(walk->name + length, at, plain);
    length += plain;
    walk->name[length] = '\0';
    at += plain;
    if (*at != '[') {
        if (length > 0)
            walk->visit(walk->name, walk->arg);
        return;
    }

    const char *rest = strchr(at, ']') + 1;

    while (*at != ']' && (at = read_range(at + 1, &range))) {
        for (int number = range.low; number <= range.high; number++) {
            int digits = snprintf(walk->name + length, DIGITS_MAX + 1, "%0*d", range.width, number);

            expand(walk, length + (size_t)digits, rest);
        }
    }
}

void hostnames_visit(const char *list, hostname_visitor *visit, void *arg)
{
    struct walk walk = {.visit = visit, .arg = arg};
    struct expansion expansion;

    if (hostnames_check(list, NULL) < 0)
        return;
    for (const char *at = list; at && *at; at += at && *at == ',') {
        expand(&walk, 0, at);
        at = read_pattern(at, &expansion);
    }
}
