/* SPDX-License-Identifier: MIT */
#pragma once

/* Finds the state directory, which holds a user's records of one cluster. */

#include <limits.h>
#include <stdbool.h>

#include "common/os/path.h"
#include "common/text/error.h"

/* The directory is under $SMESH_STATE_DIR; else under the user's own directory in the site's
 * `state_dir` (which may be ""); else under $XDG_STATE_HOME/slurm-mesh. With `create` it is made,
 * with mode 0700. A directory that another user owns is refused. errno is ENOENT if it does not
 * exist. */
int state_directory(struct path *directory, const char *site_dir, const char *cluster, bool create,
                    struct error *error);
