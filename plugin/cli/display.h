/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Formats meshes and events for the user. Text that is added to `out` is not yet sanitized. */

#include "common/options/subcommand.h"
#include "common/status/rankset.h"
#include "common/text/units.h"

/* Prints meshes as `smesh status` does, as text or with --json. With --long the meshes must have
 * their columns. `only` limits the ranks, unless it is NULL. */
void display_meshes(const struct command_args *args, uint32_t job, json_t *meshes,
                    const struct rankset *only);

/* Prints {version, job, meshes}. */
void display_json(uint32_t job, json_t *meshes);

/* "mesh train (step 42.0): running for 1m, 8 ranks on 2 nodes". */
void display_heading(uint32_t job, const json_t *mesh, struct text *out);

/* Adds the lines of the mesh's verdict. Returns false if it has none, or a damaged one. */
bool display_verdict(const json_t *mesh, struct text *out);

/* A time on the wall clock as Slurm prints it, or "" for 0. */
struct word display_time(int64_t time);

/* "Running=0-1,3-7 Failed=2", shortened where the ranks are scattered. */
void display_ranks(const json_t *mesh, struct text *out);

/* A one-line description of an event, without its time. */
void display_event(const json_t *event, struct text *out);
