/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

#include "common/options/site.h"
#include "common/record/identity.h"

/* What the nodes of a step must know of its mesh, and only srun's side can find out. */
struct ticket {
    struct identity identity;
    uint32_t step;
    uint32_t attempt;
    bool tracked; /* there is a controller to report to */
    char name[96];
    char token[33];
    char master[256];     /* the address of rank 0's node */
    char controller[256]; /* its host; empty for that of srun */
    uint16_t port;
    struct port_range ports;
    char munge_socket[108];
};

void ticket_encode(const struct ticket *ticket, struct text *out);
int ticket_decode(struct ticket *ticket, const char *encoded);
