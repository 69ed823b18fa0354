/* SPDX-License-Identifier: MIT */
#pragma once

/* A file's path as a value, which needs no freeing: unlink(path_format("%s/lock", dir).text). */

#include <linux/limits.h>

struct path {
    char text[PATH_MAX];
};

/* A path that does not fit is cut short, so bound the parts that users supply. */
struct path path_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Resolves `name`, unless it is absolute, against the directory that contains `file`. */
struct path path_beside(const char *file, const char *name);
