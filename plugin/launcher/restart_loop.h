/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launcher.h"

/* Runs the attempts of a mesh as steps of the launcher's job, until one succeeds or no restart is
 * allowed. Returns the exit code of the last attempt. */
int restart_loop_run(struct launcher *launcher);
