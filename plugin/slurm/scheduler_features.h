/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Finds out which features of the scheduler plugins are active at this site. */

#include <stdbool.h>

struct scheduler_features {
    bool bundles; /* place bundles, and skip avoided nodes */
    bool reclaim; /* give expired leases to pending jobs */
    bool stepmgr; /* every job manages its own steps, so `reclaim` is false */
};

/* Asks slurmctld. If it does not answer, all features are off. */
struct scheduler_features scheduler_features_load(void);
