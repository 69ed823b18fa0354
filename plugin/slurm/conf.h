/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The cluster's configuration: slurm.conf, and our line in plugstack.conf. */

#include <stddef.h>

#include "common/options/site.h"
#include "common/record/state_directory.h"

/* Reads slurm.conf, once. The functions of this directory call it as needed. */
void conf_load(void);

/* The file that SLURM_CONF names, or NULL. It reads nothing. */
const char *conf_named(void);

/* These ask no daemon. */
const char *conf_cluster(void);
const char *conf_munge_socket(void); /* "" for munge's own default */

/* Whether PrivateData hides the nodes or the partitions from this user. It asks no daemon. */
bool conf_nodes_are_private(void);

/* Fills in `site` from the plugin's line in plugstack.conf. Returns false if there is none. */
bool conf_site(struct site *site);

/* The state directory of this user and cluster. Without `create`, errno is ENOENT if it is missing.
 */
int conf_state(struct path *state, bool create, struct error *error);

/* A node's NodeAddr, from slurmctld, since a node's name need not resolve. */
int conf_node_address(const char *node, char *address, size_t size, struct error *error);
