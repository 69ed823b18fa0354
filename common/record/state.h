/* SPDX-License-Identifier: MIT */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "common/os/path.h"
#include "common/text/error.h"

/* The folder for this user's records of one cluster: under $SMESH_STATE_DIR, else under the user's
 * own folder in the site's `state_dir` (which may be ""), else under $XDG_STATE_HOME/slurm-mesh.
 * With `create` it is made, mode 0700. A folder that is another user's is refused. errno is ENOENT
 * if it does not exist. */
int state_folder(struct path *folder, const char *site_dir, const char *cluster, bool create,
                 struct error *error);
