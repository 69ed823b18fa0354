/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launcher.h"

/* Runs a step on --mesh-bundles or --mesh-lease, by getting its lease from the job's pool. The
 * lease needs no release: it ends with the mesh, or with our connection if no mesh was opened. */

/* Fills in `launcher->bundles` from the settings. Only the first call reads a file. */
int bundles_load(struct launcher *launcher, struct error *error);
void bundles_clear(struct bundle_source *source);

/* Refuses a value of --ntasks that is not the number of bundles. NULL is accepted. */
int bundles_check_tasks(const struct bundle_source *source, const char *tasks, struct error *error);

/* Before each attempt: acquires the lease, or has it placed again if it is on a node in the array
 * `avoid`, and binds the ranks of `srun` to it. It may wait, until launcher_interrupted. Returns as
 * binding_apply does, and on success sets `layout` to a new binding_layout. */
int bundles_place(struct launcher *launcher, const json_t *avoid, struct cmdline *srun,
                  json_t **layout, struct error *error);
