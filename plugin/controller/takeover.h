/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* Takes over the meshes that were live when the job's last controller died, as its record has them.
 * Their agents and sruns' helpers connect again by themselves, and bring the rest up to date. */
void takeover_restore_meshes(struct controller *controller);
