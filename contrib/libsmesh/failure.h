/* SPDX-License-Identifier: MIT */
/* The per-thread error message that smesh_error returns. */
#pragma once

#include <errno.h>

#include "common/text/error.h"

struct error *failure(void);

/* Sets errno and the error message, and returns -1. */
#define FAIL(number, ...) (errno = (number), error_set(failure(), __VA_ARGS__))
