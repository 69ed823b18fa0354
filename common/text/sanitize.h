/* SPDX-License-Identifier: MIT */
#pragma once

/* Makes untrusted text safe to print and to store. */

#include <stddef.h>

/* Copies the bytes as one line of valid UTF-8 that is safe on a terminal and in JSON. Escape
 * sequences are dropped, tabs and line ends become spaces, and other control characters and invalid
 * bytes become '?'. Text that does not fit in `size` (4 or more) is truncated with "...". Returns
 * `out`. */
char *sanitize_bytes(char *out, size_t size, const char *bytes, size_t count);

/* The same for a string. NULL reads as an empty one. */
char *sanitize_string(char *out, size_t size, const char *string);

/* A sanitized copy of at most `size` bytes that lives until the end of the enclosing block. */
#define SANITIZED(string, size) sanitize_string((char[size]){0}, size, string)
