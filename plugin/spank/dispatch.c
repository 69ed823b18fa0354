/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The hooks of spank_mesh.so, which only route: to submit.c in srun, sbatch and salloc, and to
 * stepd.c in slurmstepd. An error from a remote hook can drain the node, so none returns one but
 * task_init, whose error fails only that task. */
#include <slurm/spank.h>

#include "plugin/spank/options.h"
#include "plugin/spank/signature.h"
#include "plugin/spank/stepd.h"
#include "plugin/spank/submit.h"

SPANK_PLUGIN(mesh, 1)

/* Lines of plugstack.conf that name this file. They share its memory, and Slurm calls each hook
 * once for each of them. Only the first counts. */
static unsigned lines;

static bool is_repeat(unsigned *calls)
{
    return lines > 1 && (*calls)++ % lines != 0;
}

static bool is_command(void)
{
    return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    if (spank_context() == S_CTX_LOCAL)
        signature_give(spank, argc, argv);
    if (++lines > 1)
        return 0;
    if (is_command())
        submit_begin(spank, argc, argv);
    if (is_command() || spank_context() == S_CTX_REMOTE)
        options_register(spank);
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    static unsigned calls;

    if (is_repeat(&calls))
        return 0;
    if (is_command())
        submit_decide(spank);
    else if (spank_context() == S_CTX_REMOTE)
        stepd_prepare(spank);
    return 0;
}

int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
    static unsigned calls;

    if (is_repeat(&calls))
        return 0;
    submit_launch(spank);
    return 0;
}

int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
    static unsigned calls;

    if (is_repeat(&calls))
        return 0;
    signature_give(spank, argc, argv);
    stepd_begin(spank);
    return 0;
}

int slurm_spank_task_post_fork(spank_t spank, int argc, char **argv)
{
    static unsigned calls;

    if (is_repeat(&calls))
        return 0;
    stepd_task_forked(spank);
    return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    static unsigned calls;

    if (is_repeat(&calls))
        return 0;
    return stepd_task_begin(spank);
}

int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
    static unsigned calls;

    if (is_repeat(&calls))
        return 0;
    stepd_task_end(spank);
    return 0;
}

int slurm_spank_exit(spank_t spank, int argc, char **argv)
{
    static unsigned calls;

    if (is_repeat(&calls))
        return 0;
    if (spank_context() == S_CTX_LOCAL)
        submit_end();
    else if (spank_context() == S_CTX_REMOTE)
        stepd_end();
    return 0;
}
