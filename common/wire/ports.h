/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/wire/identity.h"

/* Derives TCP ports from the job's id, so that all nodes agree on them without communicating. */

struct port_range {
    uint16_t low;
    uint16_t high;
};

/* The `probe`th port on which the job's controller may listen, or 0 after the last. */
uint16_t ports_controller(struct port_range range, uint32_t job, unsigned probe);

/* PyTorch's MASTER_PORT, below the ephemeral range. It is distinct for any 109 consecutive steps of
 * any 110 consecutive jobs. Each attempt is a new step. */
uint16_t ports_master(const struct identity *identity, uint32_t step);
