/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launcher.h"
#include "plugin/proto/messages.h"

/* Binds each rank to the node, CPUs and GPUs of its bundle. The pool, and not Slurm, keeps steps on
 * bundles apart. So each step asks Slurm for all that the job has on its nodes, overlapping, which
 * never waits. plugin/spank/binding.c then restricts each rank to its bundle. */
struct binding {
    struct msg_placed_bundle *bundles; /* by rank */
    size_t ranks;
    json_t *job_gpus; /* from allocation_gpus */
};

/* Edits `srun`. Returns a descriptor that srun must inherit and the caller close, or -1. */
int binding_apply(const struct binding *binding, const struct launcher *launcher,
                  struct cmdline *srun, struct error *error);

/* A new object that gives each node its ranks: {"n1": "0-3,7"}. */
json_t *binding_layout(const struct binding *binding);

/* Under ConstrainDevices=yes, ranks can open their GPUs only if their nodes' GPU counts match. */
bool binding_can_open_gpus(const struct binding *binding);

/* Whether Slurm can give one step all the job's GPUs on two nodes with these numbers of them. */
bool binding_gpu_counts_match(uint32_t count, uint32_t other);

/* A new array of the `nodes` on which the job's number of GPUs does not match `count`. */
json_t *binding_mismatched_nodes(const struct binding *binding, const json_t *nodes,
                                 uint32_t count);

#define BINDING_UNEVEN_GPUS                                                                        \
    "this site has ConstrainDevices=yes, and Slurm lets a step open GPUs only where its job has "  \
    "the same number on each of its nodes"
