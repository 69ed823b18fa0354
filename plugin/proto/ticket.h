/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

#include "common/options/site.h"
#include "common/wire/identity.h"

/* A ticket lets a step's agents join their mesh: it names the mesh and locates its controller.
 * smesh-helper makes it, and srun sends it to the nodes in ENV_TICKET. */
struct ticket {
    struct identity identity;
    uint32_t step;
    uint32_t attempt;
    bool tracked; /* there is a controller to report to */
    char name[96];
    char token[33];
    char master[256];     /* the address of rank 0's node */
    char controller[256]; /* its host; empty if that is srun's host */
    uint16_t port;
    struct port_range ports;
    char munge_socket[108];
};

void ticket_encode(const struct ticket *ticket, struct text *out);

/* Returns -1, with `ticket` unchanged, if fields are missing. */
int ticket_decode(struct ticket *ticket, const char *encoded);
