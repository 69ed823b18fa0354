/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdbool.h>
#include <string.h>

/* The step's variables, in slurmstepd. */

static inline bool environment_has(spank_t spank, const char *name)
{
    char value[2];

    return spank_getenv(spank, name, value, sizeof(value)) != ESPANK_ENV_NOEXIST;
}

/* A copy of any length, for the caller to free. NULL if it is not set. */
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
