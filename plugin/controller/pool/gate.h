/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/leasing.h"

/* The gate keeps the ledger in step with the job's allocation, and has requests wait while the two
 * may differ: until Slurm has first said what the job has, and while nodes are given back. */
struct gate;

struct gate *gate_create(struct leasing *leasing);

/* Answers a request with `handler`, now or once the gate is open. */
json_t *gate_pass(struct gate *gate, const struct pool_handler *handler, struct peer *peer,
                  const json_t *request, struct error *error);

/* Asks Slurm what the job has, unless that is known and recent. */
void gate_refresh(struct gate *gate);

void gate_shut(struct gate *gate);
void gate_open(struct gate *gate);

void gate_forget(struct gate *gate, const struct peer *peer);
