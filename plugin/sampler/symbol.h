/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdbool.h>

#include "common/hang/frame.h"

/* A place in a program's code. Its texts are harmless, and the same in every rank that runs it. */
struct symbol {
    enum frame_kind kind;
    bool interprets;    /* it is part of Python's interpreter */
    char function[160]; /* "step (solver)" */
    char line[160];     /* "step (solver.c:42)", or "step+0x1c (solver)" */
};

/* Looking in a library as large as PyTorch's takes milliseconds, so answers are remembered. This
 * one is valid until the next call. */
const struct symbol *symbol_find(Dwfl *dwfl, uint64_t address);
