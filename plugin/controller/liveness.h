/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Detects nodes that fall silent, and tells a lost node from one that has only lost its agent. */

/* A node's agent has connected. Returns false if there is no room for it: it runs untracked. */
bool liveness_admit(struct mesh *mesh, struct node *node);

/* A message has come from a node. Returns false if the node was given up, and is to be ignored. */
bool liveness_heard(struct mesh *mesh, struct node *node);
