/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Opens meshes and attempts for srun, keeps them open for launchers, and closes them when neither
 * needs them any more. */

/* Closes a mesh whose attempt has ended, whoever still needs it. */
void registry_close(struct mesh *mesh);

/* The last closed meshes, in case the record cannot be read: {"mesh-N": {"text": JSON}}. */
const json_t *registry_recent(const struct controller *controller);
