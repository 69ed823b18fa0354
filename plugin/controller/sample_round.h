/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/hang/sample_set.h"
#include "plugin/controller/mesh.h"

/* A round asks every node of a mesh for samples at one moment, and merges them into one set. When
 * the attempt concludes, its open rounds end with what they have. */
struct sample_request {
    enum sample_detail detail;
    bool urgent; /* see msg_sample */
    bool gentle;
    int64_t timeout;

    /* Called once, and never from sample_round_begin. A set that is not `whole` lacks some node,
     * and has a note that says why. */
    void (*done)(struct mesh *mesh, json_t *samples, bool whole, void *arg);
    void *arg;
};

/* Whether the attempt's ranks can be sampled. Only then may a round begin. */
static inline bool sample_round_is_possible(const struct mesh *mesh)
{
    return !mesh->passive && mesh->state < ATTEMPT_CONCLUDING;
}

void sample_round_begin(struct mesh *mesh, const struct sample_request *request);

/* Drops the rounds that have this `arg`, without a call. A peer's are dropped when it hangs up. */
void sample_round_cancel(struct mesh *mesh, const void *arg);
