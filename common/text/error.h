/* SPDX-License-Identifier: MIT */
#pragma once

/* Error messages that library functions return to their callers. */

/* A message for the user, that names the cause and the fix. It has no final full stop. */
struct error {
    char text[512];
};

/* All three accept a NULL `error`, keep errno, and return -1: `return error_set(...)`. */
int error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Like error_set, followed by ": " and the text of errno. */
int error_errno(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts some context, and ": ", before the message that `error` already holds. */
int error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
