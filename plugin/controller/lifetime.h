/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* The controller's beginning and end. It is elected by binding the job's beacon, and ends with the
 * job: when the batch step says so at the beacon, when its anchor dies, or when Slurm says so. */

/* Fails with an empty sentence if another controller holds the beacon. */
int lifetime_elect(struct controller *controller, pid_t owner_pid, struct error *error);
