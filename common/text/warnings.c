/* SPDX-License-Identifier: MIT */
#include "common/text/warnings.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"

static void keep(struct warnings *warnings, const char *text)
{
    char *copy = warnings->kept < WARNINGS_KEPT ? strdup(SANITIZED(text, WARNING_SIZE)) : NULL;

    if (copy)
        warnings->first[warnings->kept++] = copy;
}

/* The count stops at the largest number that JSON holds. */
static void count(struct warnings *warnings, uint64_t more)
{
    warnings->count = more > INT64_MAX - warnings->count ? INT64_MAX : warnings->count + more;
}

void warnings_add(struct warnings *warnings, const char *text)
{
    keep(warnings, text);
    count(warnings, 1);
}

json_t *warnings_to_json(const struct warnings *warnings)
{
    json_t *first = json_array();

    for (size_t i = 0; i < warnings->kept; i++)
        json_array_append_new(first, json_string(warnings->first[i]));
    return json_pack("{s:I, s:o}", "count", (json_int_t)warnings->count, "first", first);
}

void warnings_from_json(struct warnings *warnings, const json_t *json)
{
    const json_t *first = json_object_get(json, "first");
    json_int_t stated = json_integer_value(json_object_get(json, "count"));
    json_int_t listed = 0;
    json_t *text;
    size_t i;

    json_array_foreach(first, i, text) {
        if (json_is_string(text)) {
            keep(warnings, json_string_value(text));
            listed++;
        }
    }
    count(warnings, (uint64_t)(stated > listed ? stated : listed));
}

void warnings_clear(struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->kept; i++)
        free(warnings->first[i]);
    *warnings = (struct warnings){0};
}
