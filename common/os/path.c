/* SPDX-License-Identifier: MIT */
#include "common/os/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list args;

    va_start(args, format);
    vsnprintf(path.text, sizeof(path.text), format, args);
    va_end(args);
    return path;
}

struct path path_beside(const char *file, const char *name)
{
    const char *slash = *name == '/' ? NULL : strrchr(file, '/');

    return path_format("%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, name);
}
