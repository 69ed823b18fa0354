/* SPDX-License-Identifier: GPL-2.0-or-later */
/* For the tests of checkpoints: a small program that saves in "ckpt", and a faulty file system. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

#include "contrib/libsmesh/smesh.h"

#define STEPS 12
#define STRIDE 16

#define assert_fails(call, number, words)                                                          \
    do {                                                                                           \
        assert_int_equal(call, -1);                                                                \
        assert_int_equal(errno, number);                                                           \
        if (!strstr(smesh_error(), words))                                                         \
            fail_msg("'%s' is not in: %s", words, smesh_error());                                  \
    } while (0)

struct program {
    char weights[40];
    char history[STEPS * STRIDE];
};

extern struct program live;

/* Controls the replacements for open, link and nanosleep that the library is linked with. */
struct mock {
    const char *failing; /* opening a path with this in it fails with EIO */
    int failures;        /* this many times */
    bool no_links;
    bool read_only;
    int pauses;
    void (*in_pause)(void);
    void (*before_link)(void);
};

extern struct mock mock;

struct program program_at(int64_t step);
void assert_is_at(int64_t step);

/* Opens the checkpoint and adds the states of `live`, which it resets to step 0. */
smesh_checkpoint *open_checkpoint(void);
int save_step(smesh_checkpoint *checkpoint, int64_t step);

/* A whole run, which must restore boundary `expected`, and then saves each step up to `last`. */
void resume_and_save(int64_t expected, int64_t last);

void shell(const char *command);
off_t file_size(const char *path); /* -1 if it is missing */
void flip_bit(const char *path, off_t offset);

int enter_scratch(void **scratch);
int remove_scratch(void **scratch);

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, remove_scratch)
