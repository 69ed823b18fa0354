/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/request.h"
#include "plugin/launcher/launch.h"

/* What a launch runs on: bundles of its own, or a lease. A file is read once, at the first call. */
struct booking {
    const char *lease;      /* the id of --mesh-lease, or NULL */
    struct request request; /* empty with a lease */
    char *spec;             /* its canonical form */
};

/* The launch's booking, or NULL if the user's words make none. bundles_release frees it. */
struct booking *booking_of(struct launch *launch, struct error *error);

/* Refuses a number of tasks, as Slurm has accepted it or NULL, that is not one for each bundle. */
int booking_check_tasks(const struct booking *booking, const char *tasks, struct error *error);

void booking_destroy(struct booking *booking);
