/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

#define TAIL_LIMIT 16384 /* bytes before the last this many are not read */
#define ERROR_LINE_SIZE 240

/* What the end of a rank's stderr says about its death. */
struct last_words {
    enum {
        WORDS_NONE,
        WORDS_ERROR, /* an error of its own */
        WORDS_VICTIM,
        WORDS_ABORT,
    } kind;
    bool firm;         /* an exception or a library's last message, and not a mere line of a log */
    bool doubtful;     /* there are also signs that another rank is behind it */
    const char *label; /* of a victim or an abort: "connection closed" */
    bool has_code;
    int code;                    /* of an abort */
    char error[ERROR_LINE_SIZE]; /* its own error as a harmless line, or empty */
};

/* The part of `tail` that is read. NULL reads as an empty one. */
const char *last_words_clip(const char *tail);

void last_words_read(const char *tail, struct last_words *words);
