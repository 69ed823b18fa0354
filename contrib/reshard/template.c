/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/template.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/prefix.h"
#include "contrib/reshard/reshard_error.h"

#define DIGITS_MAX 18

/* One pair of braces. */
struct choice {
    const char *open;
    const char *close;
    uint64_t count; /* 0 if it is malformed */
    bool is_range;
    int64_t first;
    int64_t step;
    int width;
};

/* Reads `prefix` and a number, and widens `width` if the number is padded with zeros. */
static bool read_number(const char **text, const char *prefix, int64_t *number, int *width)
{
    const char *start = skip_prefix(*text, prefix);
    int digits = start ? (int)strspn(start, "0123456789") : 0;

    if (digits == 0 || digits > DIGITS_MAX)
        return false;
    if (*start == '0' && digits > *width)
        *width = digits;
    *number = strtoll(start, NULL, 10);
    *text = start + digits;
    return true;
}

static void read_range(struct choice *choice)
{
    const char *text = choice->open;
    int64_t step = 1;
    int64_t last;

    choice->is_range = true;
    if (!read_number(&text, "{", &choice->first, &choice->width) ||
        !read_number(&text, "..", &last, &choice->width))
        return;
    read_number(&text, "..", &step, &(int){0}); /* optional */
    if (text != choice->close || step == 0)
        return;
    choice->step = last < choice->first ? -step : step;
    choice->count = (uint64_t)((last - choice->first) / choice->step) + 1;
}

static bool find_choice(const char *text, struct choice *choice)
{
    for (const char *open = strchr(text, '{'); open; open = strchr(open + 1, '{')) {
        const char *close = open + 1 + strcspn(open + 1, "{}");
        size_t length = (size_t)(close - open);

        *choice = (struct choice){.open = open, .close = close};
        if (*close != '}')
            return true;
        if (memchr(open, ',', length)) {
            for (const char *at = open; at < close; at++)
                choice->count += at == open || *at == ',';
            return true;
        }
        if (memmem(open, length, "..", 2)) {
            read_range(choice);
            return true;
        }
    }
    return false;
}

int template_count(const char *template, uint64_t *count, struct error *error)
{
    struct choice choice;
    uint64_t product = 1;

    /* No name is longer than its template. */
    if (strlen(template) >= PATH_MAX)
        return error_set(error, "%s is too long: the limit is %d bytes", SHOW(template),
                         PATH_MAX - 1);
    for (const char *text = template; find_choice(text, &choice); text = choice.close + 1) {
        if (choice.count == 0)
            return error_set(error,
                             "%s has malformed braces: write {0000..0099} or {a,b}, "
                             "and do not nest them",
                             SHOW(template));
        if (choice.count > TEMPLATE_NAMES_MAX / product)
            return error_set(error, "%s has too many names: the limit is 10^18", SHOW(template));
        product *= choice.count;
    }
    *count = product;
    return 0;
}

static char *write_choice(char *out, const struct choice *choice, uint64_t index)
{
    const char *word = choice->open + 1;

    if (choice->is_range)
        return out + snprintf(out, DIGITS_MAX + 1, "%0*" PRId64, choice->width,
                              choice->first + (int64_t)index * choice->step);
    while (index-- > 0)
        word += strcspn(word, ",") + 1;
    return mempcpy(out, word, strcspn(word, ",}"));
}

struct path template_name(const char *template, uint64_t index)
{
    struct choice choice;
    struct path name;
    uint64_t span = 1;
    char *out = name.text;

    template_count(template, &span, NULL);
    for (; find_choice(template, &choice) && choice.count > 0; template = choice.close + 1) {
        span = span > choice.count ? span / choice.count : 1;
        out = mempcpy(out, template, (size_t)(choice.open - template));
        out = write_choice(out, &choice, index / span % choice.count);
    }
    memcpy(out, template, strlen(template) + 1);
    return name;
}

/* The lengths of the name's prefixes that match the template so far. */
struct matches {
    bool at[NAME_MAX + 1];
};

static void match_text(struct matches *next, const struct matches *so_far, const char *name,
                       const char *text, size_t length)
{
    for (size_t i = 0; i <= NAME_MAX; i++) {
        if (so_far->at[i] && strncmp(name + i, text, length) == 0)
            next->at[i + length] = true;
    }
}

static struct matches match_choice(const struct matches *so_far, const char *name,
                                   const struct choice *choice)
{
    struct matches next = {0};

    for (size_t i = 0; choice->is_range && name[i]; i++)
        next.at[i + 1] = isdigit((unsigned char)name[i]) && (so_far->at[i] || next.at[i]);
    for (const char *word = choice->open + 1; !choice->is_range && word <= choice->close;) {
        size_t length = strcspn(word, ",}");

        match_text(&next, so_far, name, word, length);
        word += length + 1;
    }
    return next;
}

bool template_resembles(const char *template, const char *name)
{
    struct matches matches = {.at[0] = true};
    struct matches whole = {0};
    struct choice choice;

    if (strlen(name) > NAME_MAX || strncmp(template, name, strcspn(template, "{")) != 0)
        return false;
    for (; find_choice(template, &choice) && choice.count > 0; template = choice.close + 1) {
        struct matches before = {0};

        match_text(&before, &matches, name, template, (size_t)(choice.open - template));
        matches = match_choice(&before, name, &choice);
    }
    match_text(&whole, &matches, name, template, strlen(template));
    return whole.at[strlen(name)];
}
