/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

#include "common/options/site.h"
#include "common/record/identity.h"

/* The variables by which our programs pass things on. Their names start with SLURM so that they
 * survive --export=NONE. Ranks see none of them. */
#define ENV_SETTINGS "SLURM_MESH_SETTINGS" /* settings_encode; its presence makes a step a mesh */
#define ENV_SITE "SLURM_MESH_SITE"         /* the plugin's words in plugstack.conf */
#define ENV_TICKET "SLURM_MESH_TICKET"     /* ticket_encode */
#define ENV_LAUNCH "SLURM_MESH_LAUNCH"     /* from the launcher: "TOKEN ATTEMPT ANCHOR-PID" */
#define ENV_PASSIVE "SLURM_MESH_PASSIVE"   /* set for a mesh that is one only through default=on */
#define ENV_BINDING "SLURM_MESH_BINDING"   /* from the launcher: each rank's bundle */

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
