/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/text/error.h"

/* Which ranks a step has on each of its nodes: {"n1": "0-3", "n2": "4-7"}. */
json_t *step_layout(uint32_t job, uint32_t step, struct error *error);

/* A heterogeneous step's components, in the order of their ranks: [{job, group, layout}]. Each
 * layout counts from 0. `job` may be that of any of them. */
json_t *step_components(uint32_t job, uint32_t step, struct error *error);

/* Whether the step's slurmstepd on that node answers. It may block for Slurm's MessageTimeout. */
bool step_answers(uint32_t job, uint32_t step, const char *node);
