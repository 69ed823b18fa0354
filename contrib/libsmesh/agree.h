/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#include "common/text/error.h"

/* Collectives that are made of minimums. If the mesh breaks they fail with errno ECANCELED. */

/* Gives every rank the value that rank `from` has. */
int agree_on_value(int from, int64_t *value, struct error *error);

/* Takes this rank's result: 0, or -1 with errno and `error` set. If any rank failed, all fail with
 * the errno and the sentence of the lowest that did. */
int agree_on_result(int result, struct error *error);
