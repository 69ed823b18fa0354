/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <sys/param.h>

#include "common/pool/offers.h"

/* What a job has on each node is public only in the text of `scontrol --details show job`. This
 * adds it to `offers`. The text may also have the job's other components, or the other elements of
 * its array. */
int details_read(const char *text, uint32_t job, struct offers *offers, struct error *error);

/* A size of memory as Slurm gives it, as an amount. */
static inline int64_t details_memory(uint64_t mebibytes)
{
    return (int64_t)MIN(mebibytes, AMOUNT_MAX / AMOUNT_ONE) * AMOUNT_ONE;
}
