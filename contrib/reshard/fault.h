/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

#include "common/text/error.h"
#include "common/text/sanitize.h"

#define SHOWN_SIZE 140

/* A path or a member's name, fit for a message, until the end of the enclosing block. A long one
 * loses its start, since its end tells it from the others. */
#define SHOW(name) fault_show((char[SHOWN_SIZE]){0}, name)
char *fault_show(char out[SHOWN_SIZE], const char *name);

/* An error, and whose it is: the exit status depends on that. Start from {0}. */
struct fault {
    struct error error;
    bool bad_input;
};

/* Both return -1. The first blames the data or the settings. */
int fault_input(struct fault *fault, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* "cannot VERB PATH", with the text of errno, and the cure if the disk is full. */
int fault_system(struct fault *fault, const char *verb, const char *path);
