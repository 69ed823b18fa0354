/* SPDX-License-Identifier: MIT */
#include "common/wire/field.h"

#include <string.h>

#include "common/text/units.h"

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

int64_t field_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool field_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_text(object, key), text) == 0;
}

json_t *field_at(const json_t *object, const char *key, size_t index)
{
    return json_array_get(json_object_get(object, key), index);
}

bool field_any_is(const json_t *array, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (field_is(json_array_get(array, i), key, text))
            return true;
    }
    return false;
}

int64_t field_seconds(const json_t *object, const char *key)
{
    return field_to_microseconds(json_object_get(object, key));
}

int64_t field_to_microseconds(const json_t *value)
{
    double seconds = json_number_value(value);

    return seconds > 0 && seconds < 1e12 ? (int64_t)(seconds * 1000 + 0.5) * MILLISECOND : 0;
}

json_t *field_from_seconds(int64_t microseconds)
{
    int64_t milliseconds = microseconds / MILLISECOND;

    return json_real((double)milliseconds / 1000);
}

json_t *field_from_ranks(const struct rankset *ranks)
{
    struct text text = {0};

    rankset_format(ranks, &text);

    json_t *string = json_string(text_string(&text));

    text_clear(&text);
    return string;
}

void field_add_ranks(json_t *object, const char *key, uint32_t first, uint32_t last)
{
    struct rankset ranks = {0};

    rankset_parse(&ranks, field_text(object, key), NULL);
    rankset_add(&ranks, first, last);
    json_object_set_new(object, key, field_from_ranks(&ranks));
    rankset_clear(&ranks);
}
