/* SPDX-License-Identifier: MIT */
#pragma once

/* Parses and formats durations, sizes and counts as users write them. */

#include <stdint.h>

#include "common/text/error.h"

/* Every time and duration is an int64_t of microseconds. */
#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define DURATION_MAX (3650 * DAY)
#define SIZE_MAX_BYTES (UINT64_C(1) << 60)

/* The parsers return 0, or -1 with the result untouched. The error message starts with the text, so
 * that a caller can put "--option=" before it: "20 has no unit: write 20s or 20m". */

/* 500ms, 30s, 1.5h, 1h30m, 2d, or Slurm's M:S, H:M:S and D-H:M:S. A bare number is refused. */
int duration_parse(const char *text, int64_t *duration, struct error *error);

/* Bytes, from a number of MiB or one with B, K, M, G, T or P (also GB, GiB): powers of 1024. */
int size_parse(const char *text, uint64_t *bytes, struct error *error);

/* A decimal integer from `min` to `max`. */
int count_parse(const char *text, int64_t min, int64_t max, int64_t *count, struct error *error);

/* A short string that is returned by value: printf("%s", duration_format(t).text). */
struct word {
    char text[32];
};

/* For people, in at most two units: 250ms, 1.5s, 42s, 1h12m. */
struct word duration_format(int64_t duration);

/* For people: 512B, 1.5K, 256M. */
struct word size_format(uint64_t bytes);
