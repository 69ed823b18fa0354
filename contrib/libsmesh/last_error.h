/* SPDX-License-Identifier: MIT */
/* The per-thread error message that smesh_error returns. */
#pragma once

#include "common/checkpoint/errors.h"

struct error *last_error(void);

/* Sets errno and the error message, and returns -1. */
#define FAIL(number, ...) FAIL_WITH(last_error(), number, __VA_ARGS__)
