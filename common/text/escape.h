/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/text/text.h"

/* Adds `string` as one word of printable ASCII, with %XX for each byte that could not be in one. */
void escape_add(struct text *out, const char *string);

/* Turns such a word back, in place. */
void escape_undo(char *word);
