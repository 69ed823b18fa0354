/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* The registry opens meshes for keepers, holds them for launchers, and closes them. */

/* Answers those who wait for the attempt's end, and closes the mesh if nobody needs it any more. It
 * does so from the event loop, so the mesh is valid until the caller has returned. */
void registry_review(struct controller *controller);

/* Closes a mesh whose attempt has ended, whoever still needs it. */
void registry_close(struct mesh *mesh);

/* The last meshes that were closed, in case the record cannot be read: {"mesh-N": {"text": JSON}}.
 */
const json_t *registry_recent(const struct controller *controller);
