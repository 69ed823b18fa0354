/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

#include "plugin/cli/doctor/findings.h"

/* Judges the scheduler plugins by what slurmctld says that it has loaded. Returns whether it
 * answered. */
bool scheduler_check(struct findings *findings);
