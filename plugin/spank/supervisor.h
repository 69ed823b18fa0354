/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/proto/supervisor.h"

/* The supervisor's loop, which runs in smesh-respawn or in a task that cannot exec that program.
 * Returns in each new child, with its incarnation, for the caller to exec the rank; or -1 with
 * errno set. The supervisor itself exits with the status of the rank's last incarnation. */
int supervisor_run(struct supervisor_shared *shared, uint32_t slot);
