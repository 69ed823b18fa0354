/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/pool.h"

/* If the last controller's record is lost, a step may run on a lease that this controller does not
 * know. Such a step may hold any CPU or GPU, so the pool grants nothing until it has ended. */
struct unknown_steps;

struct unknown_steps *unknown_steps_create(struct pool *pool);

/* A new array of the job's steps that run on leases, or NULL if Slurm fails. It blocks. */
json_t *unknown_steps_list(uint32_t job);

/* Pauses the lease table if such a list has an unknown step, or is NULL. It then polls Slurm until
 * there is no such step. */
void unknown_steps_check(struct unknown_steps *unknown, const json_t *steps);

/* Refuses an attempt whose lease has been lost, if its resources may have been granted again. */
int unknown_steps_admit(const struct mesh *mesh, struct error *error);
