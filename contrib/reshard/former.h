/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/fault.h"
#include "contrib/reshard/spec.h"

/* Fails unless this run may replace the file that has the name of its manifest. It may if a former
 * run left it for the same shards: those with the same first name, and the same key map. */
int former_check(const struct spec *spec, struct fault *fault);
