/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Converts Slurm's descriptions of resources: sizes of memory, and lists of generic resources such
 * as "gpu:a100:2(IDX:0,3),nic:1" or "gpu(CNT:2)". NULL is an empty list. */

#include <stdint.h>

#include "common/status/rankset.h"

/* The number of GPUs in the list, which ends at a newline; at most GPUS_MAX. */
int64_t gres_count_gpus(const char *list);

/* Adds the device indexes of the list's GPUs to `devices`. */
void gres_add_devices(struct rankset *devices, const char *list);

/* A size of memory in MiB, as an amount of an offer. */
int64_t gres_memory_amount(uint64_t mebibytes);
