/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

/* Finds what the end of a rank's stderr says about its exit. */

#define TAIL_LIMIT 16384 /* only the last this many bytes are read */
#define ERROR_LINE_SIZE 240

struct stderr_scan {
    enum {
        STDERR_NONE,
        STDERR_ERROR, /* an error of its own */
        STDERR_VICTIM,
        STDERR_ABORT,
    } kind;
    bool definite;      /* an exception or a library's fatal message, and not just a log line */
    bool may_be_victim; /* there are also signs that another rank caused it */
    const char *label;  /* of a victim or an abort: "connection closed" */
    bool has_code;
    int code;                    /* of an abort */
    char error[ERROR_LINE_SIZE]; /* its own error as a sanitized line, or empty */
};

/* The part of `tail` that is read. NULL reads as an empty one. */
const char *stderr_scan_clip(const char *tail);

void stderr_scan(const char *tail, struct stderr_scan *scan);
