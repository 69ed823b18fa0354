/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A SPANK plugin whose --raw=NAME=VALUE stores any text with a job, as any client could. */
#include <slurm/spank.h>
#include <stdlib.h>
#include <string.h>

SPANK_PLUGIN(raw_hint, 1)

#define HINTS_MAX 16

static char *hints[HINTS_MAX];
static int count;

static int take(int option, const char *value, int remote)
{
    (void)option;
    if (!remote && count < HINTS_MAX)
        hints[count++] = strdup(value);
    return 0;
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    static struct spank_option option = {"raw", "NAME=VALUE", "Store a hint", 1, 0, take};

    (void)argc, (void)argv;
    return spank_option_register(spank, &option) == ESPANK_SUCCESS ? 0 : -1;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    while (count > 0) {
        char *value = hints[--count];
        const char *name = strsep(&value, "=");

        spank_job_control_setenv(spank, name, value, 1);
    }
    return 0;
}
