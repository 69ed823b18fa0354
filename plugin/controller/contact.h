/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Watches for nodes that fall silent, and tells a lost node from one that has only lost its agent.
 */

/* A node's agent has called. Returns false if there is no room for it: the node runs untracked. */
bool contact_admit(struct mesh *mesh, struct node *node);

/* News has come from a node. Returns false if it was lost and given up, and is not to be heard. */
bool contact_heard(struct mesh *mesh, struct node *node);

/* The attempt is ending: tells the user of the nodes that never reported. */
void contact_conclude(struct mesh *mesh);
