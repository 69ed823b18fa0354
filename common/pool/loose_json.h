/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/text/error.h"

/* Parses JSON as it comes out of a Python program or an editor: with single quotes, None, keys that
 * are numbers, commas before a closing bracket, and comments after # or //. All numbers are reals.
 * A key that is given twice is refused. Returns NULL with the line and column in `error`. */
json_t *loose_json_parse(const char *text, struct error *error);
