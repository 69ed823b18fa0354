/* SPDX-License-Identifier: MIT */
#pragma once

#include <errno.h>

#include "common/text/error.h"

/* This thread's sentence for smesh_error. */
struct error *failure(void);

/* Sets errno and the sentence, and returns -1. */
#define FAIL(number, ...) (errno = (number), error_set(failure(), __VA_ARGS__))
