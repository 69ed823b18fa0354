/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launcher.h"

/* Edits the command line of a new `job`, so that it is sure to hold the bundles and has its spares.
 * The user's own options are kept, and limit the nodes that are considered. In order of preference,
 * the job requests totals, if the scheduler plugins place bundles; equal amounts on each node; or
 * whole, named nodes. An `advisory` launcher cannot edit, so it prints the options or refuses. */
int job_sizing_apply(struct launcher *launcher, struct cmdline *job, struct error *error);
