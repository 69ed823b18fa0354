/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* The layout of all components of a heterogeneous step, as one mesh. `job` is any one of theirs,
 * and `chosen` the value of ENV_JOINED. Adds the values of ENV_PARTS and ENV_ROLES to the texts. */
json_t *union_layout(uint32_t job, uint32_t step, const char *chosen, struct text *parts,
                     struct text *roles, struct error *error);
