/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/status/rankset.h"

/* An object for each rank of a mesh that has its columns, or for those in `only` if it is not NULL:
 * rank, status, node, pid, incarnation, started, ended, message, duration, progress and
 * coordinates. */
json_t *details_of(const json_t *mesh, const struct rankset *only);
