/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/command.h"
#include "common/pool/offers.h"
#include "common/pool/request.h"

/* What the commands of the pool share. */

#define POOL_TIMEOUT (30 * SECOND)

#define FLAG_BUNDLES                                                                               \
    {                                                                                              \
        "bundles", "SPEC", "the bundles, such as 2:cpu=4:gpu=1; or @FILE with Ray's JSON"          \
    }
#define FLAG_STRATEGY                                                                              \
    {                                                                                              \
        "strategy", "STRATEGY", "pack (the default), spread, strict-pack or strict-spread"         \
    }
#define FLAG_JOB                                                                                   \
    {                                                                                              \
        "job", "JOB", "the job, from outside it"                                                   \
    }

/* Reads --bundles and --strategy. Returns EXIT_YES, or prints the error and returns EXIT_USAGE. */
int pool_read_request(const struct call *call, struct request *request);

/* Makes sure that the job has a controller, by starting one if this host is its home. errno is
 * ESRCH if it has none and this is another host. */
int pool_prepare(const char *job, struct error *error);

/* Sends one request, whose reference it takes, to the job's controller. */
json_t *pool_call(const char *job, json_t *request, struct error *error);

/* Replaces `offers` by what the job's pool has free, or in `total`. With no job, the cluster's. */
int pool_load_offers(const char *job, bool total, struct offers *offers, struct error *error);
