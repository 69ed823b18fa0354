/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

/* Whose code a stack frame runs. */
enum frame_kind {
    FRAME_OWN,     /* the program's, or that of a library which we know nothing about */
    FRAME_SYSTEM,  /* the C and C++ run-times */
    FRAME_WAIT,    /* a communication library or a GPU driver: under it, a thread waits */
    FRAME_QUERY,   /* a call into one of those that never waits, such as MPI_Wtime */
    FRAME_THREADS, /* a thread pool, whose idle workers may spin */
};

/* `module` is a file name without its folder. `symbol` is mangled, and "" if there is none. */
enum frame_kind frame_kind(const char *module, const char *symbol);

/* A function's name for people, short and harmless. `demangled` may be NULL, and is overwritten. */
void frame_name(char *name, size_t size, const char *symbol, char *demangled);
