/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/slurm/conf.h"
#include "plugin/slurm/scontrol.h"
#include "plugin/slurm/step.h"
