/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/sampler/capture.h"
#include "plugin/sampler/symbol.h"

/* Turns captures of one process's threads into frames, with libdw. */
struct unwinder;

#define UNWOUND_MAX 256

struct unwound {
    size_t count;
    bool complete; /* it reaches the thread's first frame, or UNWOUND_MAX */
    struct {
        uint64_t address;   /* within the call, for all but the innermost */
        uint64_t sp;        /* where the frame's own stack starts, or 0 */
        uint64_t registers; /* a hash of those that calls preserve */
    } frames[UNWOUND_MAX];  /* the innermost first */
};

/* It knows the libraries that the process has loaded by now. NULL if it cannot. */
struct unwinder *unwinder_create(pid_t pid);
void unwinder_destroy(struct unwinder *unwinder);

void unwinder_run(struct unwinder *unwinder, const struct capture *capture,
                  struct unwound *unwound);

/* See symbol_find. */
const struct symbol *unwinder_symbol(struct unwinder *unwinder, uint64_t address);

/* Where the program or library that holds `address` is loaded, or 0. */
uint64_t unwinder_module(struct unwinder *unwinder, uint64_t address);

/* Folds the global variables of that program or library into `hash`. */
uint64_t unwinder_fold_data(struct unwinder *unwinder, uint64_t address, uint64_t hash);
