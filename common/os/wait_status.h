/* SPDX-License-Identifier: MIT */
#pragma once

/* Decodes the status that waitpid gives, the way a shell does. */

#include "common/text/units.h"

/* The exit code with which a shell reports that a signal killed its child. */
#define EXIT_SIGNALED(number) (128 + (number))

/* The exit code, or EXIT_SIGNALED of the signal that killed the process. */
int wait_status_code(int wait_status);

/* The signal that killed the process or, going by the exit code, the program that it wrapped.
 * Returns 0 if there is none. */
int wait_status_signal(int wait_status);

/* "SIGSEGV", or "signal 40" for an uncommon one. */
struct word signal_name(int number);
