/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-helper does for spank_mesh.so what needs more than libc: see plugin/proto/helper.h. This
 * file has the `query` mode, which answers what the plugin must know before it submits a job. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/restart/suspect_file.h"
#include "common/scheduler/hints.h"
#include "plugin/helper/modes.h"
#include "plugin/proto/helper.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/scheduler_features.h"

#define NO_SCHEDULER "the site lacks slurm-mesh's scheduler plugins"

static void add_suspects(struct text *answer)
{
    struct path directory;

    if (conf_state(&directory, false, NULL) == 0)
        suspect_file_hosts(directory.text, clock_wall(), HINT_MAX, answer);
}

static void add_why_no_reclaim(struct text *answer)
{
    struct scheduler_features features = scheduler_features_load();
    const char *why = NO_SCHEDULER;

    if (features.reclaim)
        return;
    if (features.bundles)
        why = features.stepmgr ? "under enable_stepmgr slurmctld cannot see whether a step runs"
                               : "the site has not turned on slurm-mesh's preempt plugin";
    text_add(answer, "%s, so no job can reclaim this one; --mesh-idle gives idle nodes back", why);
}

static int query_main(int argc, char **argv)
{
    const char *question = argc == 1 ? argv[0] : "";
    struct text answer = {0};
    sigset_t none;

    /* The state directory or slurmctld may hang, and the plugin does not wait for them. */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(HELPER_QUERY_SECONDS);
    if (strcmp(question, "suspects") == 0)
        add_suspects(&answer);
    else if (strcmp(question, "reclaim") == 0)
        add_why_no_reclaim(&answer);
    else if (strcmp(question, "avoid") != 0)
        return EXIT_USAGE;
    else if (!scheduler_features_load().bundles)
        text_add(&answer, NO_SCHEDULER "; --exclude keeps off nodes");
    helper_packet_send(HELPER_FD, HELPER_DONE, "%s", text_string(&answer));
    text_clear(&answer);
    return 0;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int status = EXIT_USAGE;

    if (strcmp(mode, "mesh") == 0)
        status = mesh_main(argc - 2, argv + 2);
    else if (strcmp(mode, "job") == 0)
        status = job_main(argc - 2, argv + 2);
    else if (strcmp(mode, "query") == 0)
        status = query_main(argc - 2, argv + 2);
    if (status == EXIT_USAGE)
        fputs("smesh-helper is started by spank_mesh.so, and not by hand\n", stderr);
    return status;
}
