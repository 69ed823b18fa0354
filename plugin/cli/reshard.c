/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The entry in smesh, which stays free of libarchive. */
#include "plugin/cli/commands.h"

const struct command reshard_command = {
    .name = "reshard",
    .summary = "Sort, shuffle and resize the shards of a data set",
    .program = "smesh-reshard",
};
