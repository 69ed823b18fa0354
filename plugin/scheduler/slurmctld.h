/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* slurmctld's own headers, wherever this release keeps them. configure includes this file too. */

/* Keeps the compiler and the linter from applying our warnings to Slurm's headers. */
#pragma GCC system_header

#include "config.h"

#include "slurm/slurm.h"
#include "src/common/job_resources.h"
#include "src/common/plugin.h"
#include "src/common/xstring.h"
#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/locks.h"
#include "src/slurmctld/slurmctld.h"

#if __has_include("src/interfaces/select.h")
#undef _GNU_SOURCE /* one of these defines it again */
#include "src/interfaces/gres.h"
#include "src/interfaces/preempt.h"
#include "src/interfaces/select.h"
#else
#include "src/common/gres.h"
#include "src/common/select.h"
#include "src/slurmctld/preempt.h"
#endif

#if __has_include("src/stepmgr/srun_comm.h")
#include "src/stepmgr/srun_comm.h"
#else
#include "src/slurmctld/srun_comm.h"
#endif
