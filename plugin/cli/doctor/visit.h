/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/site.h"
#include "plugin/cli/doctor/findings.h"

/* A visit is one srun that has smesh-examiner look at some nodes. Each examiner prints JSON
 * objects, one to a line, that all name their "node":
 *
 *   examiner: its findings; then {"stage": "listening", "port", "credential"}
 *   doctor:   when all are listening, the line "NODE ADDRESS PORT" of one of them, on stdin
 *   examiner: findings on the way to that node and to the doctor; then {"stage": "done"}
 *   doctor:   closes stdin when all are done, and the examiners end
 */
struct visit {
    const char *host; /* the doctor's own */
    const struct site *site;
    bool has_plugin;
    bool has_munge;
    bool has_marker; /* in the state folder, for the nodes to look for */
    bool in_job;     /* it takes a step of the job that we are in, and no job of its own */
    int64_t wait;    /* for the allocation */
};

/* `nodes` is {NAME: ADDRESS}, at most REACH_MAX. Each gets findings, if only that it was not
 * checked. Fails if none of them answered, and then adds no findings. */
int visit_nodes(const struct visit *visit, const char *partition, json_t *nodes,
                struct findings *findings, struct error *error);
