/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* Merges the components of a heterogeneous step into the layout of one mesh. `job` is the job of
 * any component, and `group_roles` the value of ENV_HET_ROLES. Appends the values of
 * ENV_HET_COMPONENTS and ENV_ROLES to `components_out` and `roles_out`. */
json_t *hetjob_layout(uint32_t job, uint32_t step, const char *group_roles,
                      struct text *components_out, struct text *roles_out, struct error *error);
