/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/command.h"
#include "common/status/rankset.h"
#include "common/text/units.h"

/* Prints meshes as `smesh status` does: as text, or as the call's --json asks. With --long they
 * must have their columns. `only` limits the ranks, unless it is NULL. */
void report_print(const struct call *call, uint32_t job, json_t *meshes,
                  const struct rankset *only);

/* Prints {version, job, meshes}. */
void report_json(uint32_t job, json_t *meshes);

/* "mesh train (step 42.0): running for 1m, 8 ranks on 2 nodes". It may hold any bytes. */
void report_heading(uint32_t job, const json_t *mesh, struct text *out);

/* A time on the wall clock as Slurm prints it, or "" for 0. */
struct word report_time(int64_t time);

/* "Running=0-1,3-7 Failed=2", shortened where the ranks are scattered. */
void report_ranks(const json_t *mesh, struct text *out);
