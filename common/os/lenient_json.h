/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/text/error.h"

/* Reads JSON that users write. It also accepts what Python prints (single quotes, None, True,
 * False, numbers as keys), a comma before a closing bracket, and comments after # or //. A
 * duplicate key is refused. */

/* A parsed value takes up to 80 times the memory of its text. These keep a document near 150 MB. */
#define LENIENT_JSON_VALUES_MAX 1000000
#define LENIENT_JSON_CONTAINERS_MAX 250000

/* Returns NULL with the line and column in `error`. errno is then E2BIG past one of the limits. */
json_t *lenient_json_parse(const char *text, struct error *error);

/* The same for a text file of at most `limit` bytes. An error names the file. */
json_t *lenient_json_load(const char *path, size_t limit, struct error *error);

/* Fails, naming the key, if `object` has a key that is not in the NULL-terminated `known`. */
int lenient_json_check_keys(const json_t *object, const char *const *known, struct error *error);
