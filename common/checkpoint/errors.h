/* SPDX-License-Identifier: MIT */
/* Checkpoint calls report a failure in both errno and an error message. */
#pragma once

#include <errno.h>

#include "common/text/error.h"

/* Set errno and the message, and return -1. */
#define FAIL_WITH(error, number, ...) (errno = (number), error_set(error, __VA_ARGS__))
#define REFUSE(error, ...) FAIL_WITH(error, EINVAL, __VA_ARGS__)

/* Makes a clean-up call without losing the errno of the failure before it. */
#define KEEP_ERRNO(call)                                                                           \
    do {                                                                                           \
        int kept_errno = errno;                                                                    \
        call;                                                                                      \
        errno = kept_errno;                                                                        \
    } while (0)
