/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/cli/doctor/visit.h"

/* Which nodes to look at. NULL means all. */
struct itinerary {
    const char *partition;
    const char *nodelist;
    bool dry_run; /* say what would be allocated, and stop there */
};

/* Visits the nodes of the job that we are in, or else those that are idle, a few at a time, and
 * says on stderr what it allocates before it does. Every other node is reported as not checked. */
void tour_nodes(const struct visit *visit, const struct itinerary *itinerary,
                struct findings *findings);
