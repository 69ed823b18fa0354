/* SPDX-License-Identifier: MIT */
#pragma once

/* Percent-encoding, to pass any string as one word of printable ASCII. */

#include "common/text/text.h"

/* Adds `string`, with %XX for each space, '%' and unprintable byte. */
void escape_add(struct text *out, const char *string);

/* Decodes such a word in place. */
void escape_undo(char *word);
