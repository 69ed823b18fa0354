/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/invocation.h"

/* Where the value of `option` has a slash, and so names a file of hosts, puts those hosts in its
 * place, each once. A file that cannot be read, or has none, is left for Slurm to complain of. */
void hostfile_inline(struct invocation *invocation, const char *option);
