/* SPDX-License-Identifier: MIT */
#pragma once

/* Reads and writes single fields of JSON documents, such as stored records. Messages between
 * programs go through plugin/proto/messages.h, which refuses a missing field. */

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/status/rankset.h"

/* A field that is missing or of another type reads as "", 0 or false. So does any field of a NULL
 * object. */
const char *field_text(const json_t *object, const char *key);
int64_t field_number(const json_t *object, const char *key);
bool field_flag(const json_t *object, const char *key);
bool field_is(const json_t *object, const char *key, const char *text);

/* Whether field_is holds for any object in the array. */
bool field_any_is(const json_t *array, const char *key, const char *text);

/* An element of the array in that field, or NULL. */
json_t *field_at(const json_t *object, const char *key, size_t index);

/* Times and durations are seconds in JSON, and microseconds in the code. */
int64_t field_seconds(const json_t *object, const char *key);
int64_t field_to_microseconds(const json_t *value);
json_t *field_from_seconds(int64_t microseconds);

/* Sets of ranks are text such as "0-3,7". */
json_t *field_from_ranks(const struct rankset *ranks);
void field_add_ranks(json_t *object, const char *key, uint32_t first, uint32_t last);
