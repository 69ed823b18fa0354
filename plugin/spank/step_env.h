/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* What SPANK knows of a step: its items, and in slurmstepd its environment, which is not that of
 * slurmstepd itself. */

/* An item of 32 bits, or 0 if this hook does not have it. */
static inline uint32_t step_item(spank_t spank, spank_item_t item)
{
    uint32_t value = 0;

    spank_get_item(spank, item, &value);
    return value;
}

/* Points into Slurm's own string. NULL if the variable is not set. */
static inline char *step_env_find(spank_t spank, const char *name)
{
    size_t length = strlen(name);
    char **entry = NULL;

    spank_get_item(spank, S_JOB_ENV, &entry);
    for (; entry && *entry; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return NULL;
}

static inline bool step_env_has(spank_t spank, const char *name)
{
    return step_env_find(spank, name);
}

/* A copy of any length, for the caller to free. NULL if it is not set. */
static inline char *step_env_copy(spank_t spank, const char *name)
{
    const char *value = step_env_find(spank, name);

    return value ? strdup(value) : NULL;
}

/* spank_setenv clears a buffer of 256 KiB at each call, which is the plugin's largest cost in a
 * newly forked task. So a value that fits is written over the old one. */
static inline bool step_env_set(spank_t spank, const char *name, const char *value)
{
    char *old = step_env_find(spank, name);
    size_t length = strlen(value);

    if (!old || strlen(old) < length)
        return spank_setenv(spank, name, value, 1) == ESPANK_SUCCESS;
    memcpy(old, value, length + 1);
    return true;
}
