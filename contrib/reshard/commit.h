/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/job.h"

/* Rank 0 ends a run whose shards are all written: afterwards they and the manifest are on the disk
 * under their names, and nothing else of the set is. */
int commit(struct job *job, struct fault *fault);
