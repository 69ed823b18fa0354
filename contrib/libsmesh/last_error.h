/* SPDX-License-Identifier: MIT */
/* The per-thread error message that smesh_error returns. */
#pragma once

#include <errno.h>

#include "common/text/error.h"

struct error *last_error(void);

/* Sets errno and the error message, and returns -1. */
#define FAIL(number, ...) (errno = (number), error_set(last_error(), __VA_ARGS__))
