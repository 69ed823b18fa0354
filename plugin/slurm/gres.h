/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Reads Slurm's lists of generic resources, such as "gpu:a100:2(IDX:0,3),nic:1" or "gpu(CNT:2)".
 * NULL is an empty list. */

#include <stdint.h>

#include "common/status/rankset.h"

/* How many GPUs it has, up to the line's end; at most GPUS_MAX. */
int64_t gres_count_gpus(const char *list);

/* Adds the numbers of its GPUs to `devices`. */
void gres_add_devices(struct rankset *devices, const char *list);
