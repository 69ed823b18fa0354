/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/text/error.h"

/* The one reader of JSON that users write. Besides JSON it takes what Python prints (single quotes,
 * None, True, False, keys that are numbers) and what people type: a comma before a closing bracket,
 * and comments after # or //. A key that is given twice is refused. */

/* A parsed value takes up to 80 times the memory of its text. These keep a document near 150 MB. */
#define USER_JSON_VALUES_MAX 1000000
#define USER_JSON_CONTAINERS_MAX 250000

/* Returns NULL with the line and column in `error`. errno is then E2BIG past one of the limits. */
json_t *user_json_parse(const char *text, struct error *error);

/* The same for a text file of at most `limit` bytes. An error names the file. */
json_t *user_json_load(const char *path, size_t limit, struct error *error);

/* Refuses by name the first key of `object` that is not in `known`, which ends in NULL. */
int user_json_check_keys(const json_t *object, const char *const *known, struct error *error);
