/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/slurm/job.h"
