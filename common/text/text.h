/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A growable string. Start from {0}. A failed allocation is remembered and reported once, by
 * text_take, so a series of additions needs no checks. */
struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

void text_add(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_add_bytes(struct text *text, const void *bytes, size_t count);

/* Adds an item to a list: first `separator`, unless the text is empty, and then the item. */
void text_add_item(struct text *text, const char *separator, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* What has been added so far, valid until the next change. Never NULL. */
const char *text_string(const struct text *text);

/* Hands the string to the caller, who frees it, and empties `text`. NULL if memory ran out. */
char *text_take(struct text *text);

/* Frees the string, and leaves `text` empty and usable. */
void text_clear(struct text *text);
