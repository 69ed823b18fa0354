/* SPDX-License-Identifier: MIT */
#include "common/text/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(struct text *text, size_t more)
{
    size_t need = text->length + more + 1;

    if (!text->failed && need > text->capacity) {
        char *data = realloc(text->data, 2 * need);

        text->failed = !data;
        if (data) {
            text->data = data;
            text->capacity = 2 * need;
        }
    }
    return !text->failed;
}

__attribute__((format(printf, 2, 0))) static void add_formatted(struct text *text,
                                                                const char *format, va_list args)
{
    va_list copy;

    va_copy(copy, args);
    int count = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    if (count >= 0 && reserve(text, (size_t)count))
        text->length +=
            (size_t)vsnprintf(text->data + text->length, (size_t)count + 1, format, args);
}

void text_add(struct text *text, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_formatted(text, format, args);
    va_end(args);
}

void text_add_item(struct text *text, const char *separator, const char *format, ...)
{
    va_list args;

    text_add_bytes(text, separator, text->length ? strlen(separator) : 0);
    va_start(args, format);
    add_formatted(text, format, args);
    va_end(args);
}

void text_add_bytes(struct text *text, const void *bytes, size_t count)
{
    if (count == 0 || !reserve(text, count))
        return;
    memcpy(text->data + text->length, bytes, count);
    text->length += count;
    text->data[text->length] = '\0';
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

char *text_take(struct text *text)
{
    char *string = NULL;

    if (!text->failed) {
        string = text->data ? text->data : strdup("");
        text->data = NULL;
    }
    text_clear(text);
    return string;
}

void text_clear(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}
