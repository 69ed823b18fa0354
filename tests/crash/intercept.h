/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <limits.h>

/* The status of crashtest where the kernel cannot intercept calls; Automake's for a skip. */
#define INTERCEPT_UNSUPPORTED 77

/* A file system call that a thread is about to make. */
struct call {
    const char *name;
    enum call_effect {
        CALL_OTHER,
        CALL_SYNCS_FILE,
        CALL_SYNCS_ALL
    } effect;
    char path[PATH_MAX]; /* absolute, and with links resolved */
    char descriptor[64]; /* its name in /proc, if the call takes one */
};

/* Returns 0 to let the call go ahead, an errno to fail it, or INTERCEPT_KILL. */
typedef int intercept_fn(const struct call *call, void *context);
#define INTERCEPT_KILL (-1)

/* Runs a command, with its stdout and stderr in the file `output`. Each call that it or its
 * descendants make at or below `root` waits for `decide`, one at a time. A kill ends all of them.
 * Returns once the last is gone, with the command's status as a shell gives it. */
int intercept_run(char **command, const char *output, const char *root, intercept_fn *decide,
                  void *context);
