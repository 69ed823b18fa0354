/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* The controller's start and end. Binding the job's local socket elects it. It ends with the job:
 * when the batch step reports that on the socket, when the owner process exits, or when Slurm says
 * so. */

/* Fails with an empty error message if another controller holds the socket. */
int lifetime_elect(struct controller *controller, pid_t owner_pid, struct error *error);
