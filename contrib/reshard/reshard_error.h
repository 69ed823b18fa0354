/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reshard's errors: a message, and whether the input or the system is at fault. */
#pragma once

#include <stdbool.h>

#include "common/text/error.h"
#include "common/text/sanitize.h"

#define SHOWN_SIZE 140

/* A path or a member's name, sanitized for a message and valid until the end of the enclosing
 * block. A long name loses its start, since names differ most at their end. */
#define SHOW(name) fault_show((char[SHOWN_SIZE]){0}, name)
char *fault_show(char out[SHOWN_SIZE], const char *name);

/* Start from {0}. `bad_input` decides the exit status. */
struct fault {
    struct error error;
    bool bad_input;
};

/* For an error in the user's data or settings. Returns -1. */
#define fault_input(fault, ...) ((fault)->bad_input = true, error_set(&(fault)->error, __VA_ARGS__))

/* "cannot VERB PATH", with the text of errno, and advice if the disk is full. Returns -1. */
int fault_system(struct fault *fault, const char *verb, const char *path);
