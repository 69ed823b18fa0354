/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launcher.h"

/* For an srun outside of any job: allocates the job of `request`, runs the restart loop in it, and
 * ends it. Returns the exit code. Only srun can turn srun's options into a job, so a first srun
 * requests it, and blocks just before it would start its tasks. Attempts are further steps. */
int own_job_run(struct launcher *launcher, struct cmdline *request);
