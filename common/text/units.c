/* SPDX-License-Identifier: MIT */
#include "common/text/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text/sanitize.h"

#define SHOWN 48

static const struct {
    const char *name;
    int64_t length;
} time_units[] = {
    {"d", DAY},          {"h", HOUR},     {"m", MINUTE},   {"s", SECOND},
    {"ms", MILLISECOND}, {"min", MINUTE}, {"sec", SECOND},
};

/* Digits with at most one point, in any locale. strtod would also take signs, hex and "nan". */
static bool read_decimal(const char **cursor, long double *value)
{
    const char *c = *cursor;
    long double scale = 1;
    bool any = false;

    *value = 0;
    for (; isdigit((unsigned char)*c); c++, any = true)
        *value = *value * 10 + (*c - '0');
    if (*c == '.') {
        for (c++; isdigit((unsigned char)*c); c++, any = true) {
            scale /= 10;
            *value += (*c - '0') * scale;
        }
    }
    *cursor = c;
    return any;
}

static int64_t read_time_unit(const char **cursor)
{
    size_t length = 0;

    while (isalpha((unsigned char)(*cursor)[length]))
        length++;
    for (size_t i = 0; i < sizeof(time_units) / sizeof(*time_units); i++) {
        if (strlen(time_units[i].name) == length &&
            strncasecmp(*cursor, time_units[i].name, length) == 0) {
            *cursor += length;
            return time_units[i].length;
        }
    }
    return 0;
}

static bool read_with_units(const char *text, long double *total)
{
    do {
        long double value;

        if (!read_decimal(&text, &value))
            return false;

        int64_t unit = read_time_unit(&text);

        if (unit == 0)
            return false;
        *total += value * unit;
    } while (*text);
    return true;
}

/* Slurm's formats. After "D-" the first field is hours; otherwise the last field is seconds. */
static bool read_clock(const char *text, long double *total)
{
    bool has_days = strchr(text, '-');
    long double value;
    long double seconds = 0;
    int fields = 0;

    if (has_days) {
        if (!read_decimal(&text, &value) || *text++ != '-')
            return false;
        *total = value * DAY;
    }
    for (;; text++) {
        if (++fields > 3 || !read_decimal(&text, &value))
            return false;
        seconds = seconds * 60 + value;
        if (*text != ':')
            break;
    }
    for (; has_days && fields < 3; fields++)
        seconds *= 60;
    *total += seconds * SECOND;
    return *text == '\0';
}

int duration_parse(const char *text, int64_t *duration, struct error *error)
{
    const char *shown = SANITIZED(text, SHOWN);
    const char *end = text;
    long double total = 0;
    long double bare;

    if (read_decimal(&end, &bare) && *end == '\0')
        return error_set(error, "%s has no unit: write %ss or %sm", shown, shown, shown);
    if (!(strpbrk(text, ":-") ? read_clock(text, &total) : read_with_units(text, &total)))
        return error_set(error, "%s is not a time: write it like 30s, 1h30m or 1:30:00", shown);
    if (total > DURATION_MAX)
        return error_set(error, "%s is too long: the limit is 3650d", shown);
    *duration = (int64_t)(total + 0.5L);
    return 0;
}

/* The power of two that a suffix stands for, or -1. */
static int size_shift(const char *suffix)
{
    static const char letters[] = "bkmgtp";

    if (*suffix == '\0')
        return 20;

    const char *letter = strchr(letters, tolower((unsigned char)*suffix++));

    if (!letter)
        return -1;
    if (*suffix &&
        (letter == letters || (strcasecmp(suffix, "b") != 0 && strcasecmp(suffix, "ib") != 0)))
        return -1;
    return 10 * (int)(letter - letters);
}

int size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    const char *suffix = text;
    long double value;
    int shift = read_decimal(&suffix, &value) ? size_shift(suffix) : -1;

    if (shift < 0)
        return error_set(error, "%s is not a size: write it like 512M or 1.5G",
                         SANITIZED(text, SHOWN));
    value *= (long double)(UINT64_C(1) << shift);
    if (value > SIZE_MAX_BYTES)
        return error_set(error, "%s is too large: the limit is 1024P", SANITIZED(text, SHOWN));
    *bytes = (uint64_t)(value + 0.5L);
    return 0;
}

int count_parse(const char *text, int64_t min, int64_t max, int64_t *count, struct error *error)
{
    char *end;

    errno = 0;
    long long value = strtoll(text, &end, 10);

    if (!isdigit((unsigned char)text[*text == '-']) || *end || errno || value < min || value > max)
        return error_set(error, "%s is not a whole number from %" PRId64 " to %" PRId64,
                         SANITIZED(text, SHOWN), min, max);
    *count = value;
    return 0;
}

struct word duration_format(int64_t duration)
{
    struct word word;
    size_t i = 0;

    if (duration < SECOND) {
        snprintf(word.text, sizeof(word.text), "%" PRId64 "ms",
                 duration > 0 ? duration / MILLISECOND : 0);
        return word;
    }
    while (duration < time_units[i].length)
        i++;

    int64_t major = duration / time_units[i].length;
    int64_t minor = duration % time_units[i].length / time_units[i + 1].length;

    if (duration < 10 * SECOND && minor >= 100)
        snprintf(word.text, sizeof(word.text), "%" PRId64 ".%" PRId64 "s", major, minor / 100);
    else if (duration < MINUTE || minor == 0)
        snprintf(word.text, sizeof(word.text), "%" PRId64 "%s", major, time_units[i].name);
    else
        snprintf(word.text, sizeof(word.text), "%" PRId64 "%s%" PRId64 "%s", major,
                 time_units[i].name, minor, time_units[i + 1].name);
    return word;
}

struct word size_format(uint64_t bytes)
{
    const char *letter = "BKMGTPE";
    uint64_t unit = 1;
    struct word word;

    for (; bytes / unit >= 1024; unit *= 1024)
        letter++;

    uint64_t tenths = bytes % unit * 10 / unit;

    if (tenths == 0 || bytes / unit >= 100)
        snprintf(word.text, sizeof(word.text), "%" PRIu64 "%c", bytes / unit, *letter);
    else
        snprintf(word.text, sizeof(word.text), "%" PRIu64 ".%" PRIu64 "%c", bytes / unit, tenths,
                 *letter);
    return word;
}
