/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launch.h"

/* Runs the attempts of a mesh, as steps of the launch's job, until one succeeds or no other may
 * follow. Returns the exit code of the last. */
int series_run(struct launch *launch);
