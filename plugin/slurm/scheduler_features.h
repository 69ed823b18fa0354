/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* What the scheduler plugins do at this site. */
struct scheduler_features {
    bool bundles; /* place bundles, and keep off avoided nodes */
    bool reclaim; /* give expired leases to pending jobs */
    bool stepmgr; /* every job manages its own steps, so `reclaim` is false */
};

/* Asks slurmctld, which alone knows what it has loaded. No answer reads as no plugins. */
struct scheduler_features scheduler_features_load(void);
