/* SPDX-License-Identifier: MIT */
#include "common/text/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void compose(struct error *error, const char *tail,
                                                          const char *format, va_list args)
{
    int saved = errno;
    struct error head;
    struct error whole;

    vsnprintf(head.text, sizeof(head.text), format, args);
    snprintf(whole.text, sizeof(whole.text), "%s%s%s", head.text, tail ? ": " : "",
             tail ? tail : "");
    *error = whole;
    errno = saved;
}

int error_set(struct error *error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (error)
        compose(error, NULL, format, args);
    va_end(args);
    return -1;
}

int error_errno(struct error *error, const char *format, ...)
{
    char buffer[128];
    va_list args;

    va_start(args, format);
    if (error)
        compose(error, strerror_r(errno, buffer, sizeof(buffer)), format, args);
    va_end(args);
    return -1;
}

int error_prefix(struct error *error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (error)
        compose(error, error->text, format, args);
    va_end(args);
    return -1;
}
