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

void text_add(struct text *text, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int count = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (count < 0 || !reserve(text, (size_t)count))
        return;
    va_start(args, format);
    vsnprintf(text->data + text->length, (size_t)count + 1, format, args);
    va_end(args);
    text->length += (size_t)count;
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
