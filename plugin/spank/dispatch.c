/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The hooks of spank_mesh.so. They route to srun.c in srun, sbatch and salloc, and to stepd.c in
 * slurmstepd. An error from a remote hook can drain the node, so only task_init returns one, which
 * fails just that task. */
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>

#include "config.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/helper.h"
#include "plugin/spank/options.h"
#include "plugin/spank/srun.h"
#include "plugin/spank/step_env.h"
#include "plugin/spank/stepd.h"

SPANK_PLUGIN(mesh, 1)

/* The number of lines in plugstack.conf that name this plugin. They share its memory, and Slurm
 * calls each hook once for each line. Only the first call counts. */
static unsigned lines;

/* Each use counts the calls of its own hook. */
#define IS_REPEAT()                                                                                \
    __extension__({                                                                                \
        static unsigned calls;                                                                     \
        lines > 1 && calls++ % lines != 0;                                                         \
    })

static bool is_command(void)
{
    return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
}

/* Tells `smesh doctor` which plugin Slurm has loaded, if it asks. */
static void answer_version_probe(spank_t spank, int argc, char **argv)
{
    bool remote = spank_context() == S_CTX_REMOTE;
    struct text answer = {0};

    if (remote ? !step_env_has(spank, ENV_VERSION_PROBE) : !getenv(ENV_VERSION_PROBE))
        return;
    text_add(&answer, VERSION_PROBE_PREFIX PACKAGE_VERSION);
    for (int i = 0; i < argc; i++)
        text_add(&answer, " %s", argv[i]);
    if (remote)
        spank_setenv(spank, ENV_VERSION_PROBE, text_string(&answer), 1);
    else
        puts(text_string(&answer));
    text_clear(&answer);
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    if (spank_context() == S_CTX_LOCAL)
        answer_version_probe(spank, argc, argv);
    if (++lines > 1)
        return 0;
    if (is_command())
        srun_init(argc, argv);
    if (is_command() || spank_context() == S_CTX_REMOTE)
        options_register(spank);
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    if (IS_REPEAT())
        return 0;
    if (is_command())
        srun_init_post_opt(spank);
    else if (spank_context() == S_CTX_REMOTE)
        stepd_init_post_opt(spank);
    return 0;
}

int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
    if (!IS_REPEAT())
        srun_local_user_init(spank);
    return 0;
}

int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
    if (IS_REPEAT())
        return 0;
    answer_version_probe(spank, argc, argv);
    stepd_user_init(spank);
    return 0;
}

int slurm_spank_task_post_fork(spank_t spank, int argc, char **argv)
{
    if (!IS_REPEAT())
        stepd_task_post_fork(spank);
    return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    return IS_REPEAT() ? 0 : stepd_task_init(spank);
}

int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
    if (!IS_REPEAT())
        stepd_task_exit(spank);
    return 0;
}

int slurm_spank_exit(spank_t spank, int argc, char **argv)
{
    if (IS_REPEAT())
        return 0;
    if (spank_context() == S_CTX_LOCAL)
        helper_close_mesh();
    else if (spank_context() == S_CTX_REMOTE)
        stepd_exit();
    return 0;
}
