/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Has the ranks sampled while all nodes are silent, and names a hang. It also answers the request
 * `stacks {name?, threads?}` with {whole, stacks}. */
extern const struct service hangs_service;

/* For when only victims have died. The agents take the samples before they obey a stop that is
 * ordered after this call. Survivors that stand out go to judge_suspect. */
void hangs_sample_survivors(struct mesh *mesh);
