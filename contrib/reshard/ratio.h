/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/job.h"

/* The size of the output on disk for each byte of plain tar, found by compressing samples of the
 * plan's pieces, which add up to `size` bytes. It depends on neither ranks, threads nor memory. */
int ratio_measure(struct job *job, uint64_t size, double *ratio, struct fault *fault);
