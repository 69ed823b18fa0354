/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/offers.h"

/* A running job whose Comment says that its lease has expired. */
struct expired {
    uint32_t id; /* of a heterogeneous job, the leading one */
    int64_t since;
    struct offers held;
};

/* Start from {0}. */
struct expired_jobs {
    bool reclaimable;     /* at this site; else none are listed */
    struct expired *jobs; /* longest expired first */
    size_t count;
};

/* Asks slurmctld. Under PrivateData=jobs it finds only the user's own. Clear it also if this fails.
 */
int expired_load(struct expired_jobs *expired, struct error *error);
void expired_clear(struct expired_jobs *expired);

/* Adds to `offers` what the jobs marked in `gone` hold on its nodes. */
void expired_release(const struct expired_jobs *expired, const bool *gone, struct offers *offers);
