/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/hang/frame.h"
#include "plugin/sampler/capture.h"

/* Turns captures of one process's threads into frames and symbols, with libdw. */
struct unwinder;

#define UNWIND_FRAMES_MAX 256

struct unwind_result {
    size_t count;
    bool complete; /* it reaches the thread's outermost frame, or UNWIND_FRAMES_MAX */
    struct {
        uint64_t address;        /* within the call, for all but the innermost */
        uint64_t sp;             /* where the frame's own stack starts, or 0 */
        uint64_t registers;      /* a hash of those that calls preserve */
    } frames[UNWIND_FRAMES_MAX]; /* the innermost first */
};

/* A place in a program's code. Its texts are sanitized, and the same in every rank that runs it. */
struct symbol {
    enum frame_kind kind;
    bool in_python;     /* it is part of Python's interpreter */
    char function[160]; /* "step (solver)" */
    char line[160];     /* "step (solver.c:42)", or "step+0x1c (solver)" */
};

/* The unwinder knows only the libraries that the process has loaded by now. NULL on failure. */
struct unwinder *unwinder_create(pid_t pid);
void unwinder_destroy(struct unwinder *unwinder);

void unwinder_run(struct unwinder *unwinder, const struct capture *capture,
                  struct unwind_result *unwound);

/* The result is valid until the next call. Results are cached, since a lookup in a library as large
 * as PyTorch's takes milliseconds. */
const struct symbol *unwinder_symbol(struct unwinder *unwinder, uint64_t address);

/* Where the program or library that holds `address` is loaded, or 0. */
uint64_t unwinder_module(struct unwinder *unwinder, uint64_t address);

/* Adds the global variables of that program or library to `hash`. */
uint64_t unwinder_hash_globals(struct unwinder *unwinder, uint64_t address, uint64_t hash);
