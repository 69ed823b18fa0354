/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launch.h"

/* What the user has asked of a new job, in any of the places that Slurm reads. */
struct wishes {
    const struct launch *launch;
    struct invocation *directives; /* the script's #SBATCH lines, or NULL */
};

struct wishes wishes_read(const struct launch *launch);
void wishes_clear(struct wishes *wishes);

/* Like invocation_value, with Slurm's precedence: the command line, a variable, the script. */
const char *wishes_value(const struct wishes *wishes, const char *option);
