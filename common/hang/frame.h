/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

/* Classifies a stack frame by the library whose code it runs, and names its function. */
enum frame_kind {
    FRAME_OWN,     /* the program's, or an unknown library's */
    FRAME_SYSTEM,  /* the C and C++ run-times */
    FRAME_WAIT,    /* a communication library or a GPU driver, in which a thread waits */
    FRAME_QUERY,   /* a call into such a library that never waits, such as MPI_Wtime */
    FRAME_THREADS, /* a thread pool, whose idle workers may spin */
};

/* `module` is a file name without its directory. `symbol` is mangled, and "" if there is none. */
enum frame_kind frame_kind(const char *module, const char *symbol);

/* A short, sanitized name for display. `demangled` may be NULL, and is overwritten. */
void frame_name(char *name, size_t size, const char *symbol, char *demangled);
