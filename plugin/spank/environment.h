/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <string.h>

/* In slurmstepd: a copy of one of the step's variables, whatever its length, for the caller to
 * free. NULL if it is not set. */
static inline char *environment_copy(spank_t spank, const char *name)
{
    size_t length = strlen(name);
    char **entry = NULL;

    spank_get_item(spank, S_JOB_ENV, &entry);
    for (; entry && *entry; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return strdup(*entry + length + 1);
    }
    return NULL;
}
