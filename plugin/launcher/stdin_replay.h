/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "common/text/error.h"
#include "common/text/text.h"

#define STDIN_REPLAY_MAX (64 << 20)

/* Gives every attempt the same standard input. A file is rewound. Data from a pipe is forwarded as
 * it arrives and saved, up to STDIN_REPLAY_MAX bytes. A terminal is simply shared, and so is any
 * input if this is left as {0}. */
struct stdin_replay {
    bool is_file;
    bool is_stream;
    off_t start; /* the file's initial offset */
    struct text saved;
    bool overflowed; /* another attempt would not get all that earlier attempts got */

    /* While an attempt runs, the thread owns the fields above and the pipe's writing end. */
    pthread_t thread;
    int pipe[2];
    int stop;
};

void stdin_replay_init(struct stdin_replay *replay);
void stdin_replay_clear(struct stdin_replay *replay);

/* Returns the descriptor for an attempt to read, valid until stdin_replay_end; or -1. */
int stdin_replay_begin(struct stdin_replay *replay, struct error *error);
void stdin_replay_end(struct stdin_replay *replay);
