/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/subcommand.h"
#include "common/pool/bundle_list.h"
#include "common/pool/offers.h"

/* The flags and controller calls that lease, offers and plan share. */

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
int pool_read_bundles(const struct command_args *args, struct bundle_list *list);

/* Starts the job's controller if there is none and this is the host where it belongs. errno is
 * ESRCH if there is none and it belongs on another host. */
int pool_prepare(const char *job, struct error *error);

/* Sends one request, whose reference it takes, to the job's controller. */
json_t *pool_call(const char *job, json_t *request, struct error *error);

/* Replaces `offers` by the free resources of the job's pool, or with `total` by all of them. If
 * `job` is NULL, by the cluster's free resources. */
int pool_load_offers(const char *job, bool total, struct offers *offers, struct error *error);
