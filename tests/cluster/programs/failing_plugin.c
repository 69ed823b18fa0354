/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Another site's SPANK plugin, which fails a step's launch once its second task has been forked. */
#include <slurm/spank.h>
#include <unistd.h>

SPANK_PLUGIN(failing, 1)

int slurm_spank_task_post_fork(spank_t spank, int argc, char **argv)
{
    int task = 0;

    spank_get_item(spank, S_TASK_ID, &task);
    if (task != 1)
        return 0;
    sleep(1); /* an agent that dies younger counts as one that cannot run */
    return -1;
}
