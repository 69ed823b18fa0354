/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/leasing.h"

/* A stray is a step that runs on a lease that this controller does not know, because what the last
 * one stored is lost. It may have any CPU or GPU, so the pool grants nothing until it has ended. */
struct strays;

struct strays *strays_create(struct leasing *leasing);

/* For a worker: a new array of the job's steps on leases, or NULL if Slurm does not say. */
json_t *strays_list_steps(uint32_t job);

/* Pauses the ledger if such a list has a stray, or is NULL, and then looks until there is none. */
void strays_judge(struct strays *strays, const json_t *steps);

/* Before each attempt's ranks start. Refuses one whose lease the pool has forgotten since it was
 * granted, if its room may have been granted again. */
int strays_admit(const struct mesh *mesh, struct error *error);

/* Pauses the ledger until Slurm has been asked. */
void strays_look(struct strays *strays);
