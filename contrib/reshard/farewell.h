/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/job.h"

/* Ends this rank's part, and sees to it that the work folder goes.
 *
 * `together` says that all ranks have passed the last barrier, which is their acknowledgement.
 * Else the run was aborted, barriers no longer work, and each acknowledges with a file. Rank 0
 * removes the folder once it has them all, or at a deadline; should it be dead, another does. */
void farewell(struct job *job, bool together);
