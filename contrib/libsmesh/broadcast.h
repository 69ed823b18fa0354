/* SPDX-License-Identifier: MIT */
/* Broadcasts among the ranks, built on smesh_minimum. If a rank has ended or aborted, they fail
 * with errno ECANCELED. */
#pragma once

#include "common/checkpoint/headers.h"

/* Gives every rank the value that rank `from` has. */
int broadcast_value(int from, int64_t *value, struct error *error);

/* Gives every rank the boundary that rank 0 has. */
int broadcast_boundary(struct boundary *boundary, struct error *error);

/* Takes this rank's result: 0, or -1 with errno and `error` set. If any rank failed, all ranks fail
 * with the errno and the error message of the lowest such rank. */
int broadcast_result(int result, struct error *error);
