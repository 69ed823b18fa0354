/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/hang/sample_set.h"
#include "plugin/controller/mesh.h"

/* A round asks every node of a mesh for samples at one moment, and gathers them in one survey.
 * Open rounds are a list that starts from NULL. */
struct round;

struct round_plan {
    enum detail detail;
    bool urgent; /* the ranks are about to be stopped */
    bool gentle; /* they are to run on, and may be healthy: none that runs is stopped for this */
    int64_t timeout;

    /* Called once, and never from round_begin. A survey that is not `whole` lacks some node, and
     * has a note that says why. */
    void (*done)(struct mesh *mesh, json_t *survey, bool whole, void *arg);
    void *arg;
};

void round_begin(struct round **rounds, struct mesh *mesh, const struct round_plan *plan);

/* Takes a node's {round, survey}, or its {error}, which answers all rounds. */
void round_take(struct round **rounds, const struct node *node, const json_t *report);

/* No round waits any longer for this node, which is done. */
void round_excuse(struct round **rounds, const struct node *node);

/* Ends all rounds with what they have. */
void round_end_all(struct round **rounds);

/* Drops the rounds whose `arg` is this one, without a call. */
void round_cancel(struct round **rounds, const void *arg);
