/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-adviser answers what spank_mesh.so must know before it submits a job, and cannot find out
 * with libc alone. It prints no newline.
 *
 *   suspects          the user's suspect nodes on this cluster
 *   avoid, reclaim    why the scheduler will not do that; nothing if it will
 */
#include <stdio.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/restart/suspects.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/scheduler_features.h"

static void print_suspects(void)
{
    struct text hosts = {0};
    struct path folder;

    if (conf_state(&folder, NULL) == 0)
        suspects_hosts(folder.text, clock_wall(), &hosts);
    fputs(text_string(&hosts), stdout);
    text_clear(&hosts);
}

static void print_why_no_reclaim(void)
{
    struct scheduler_features wrapper = scheduler_features_load();
    const char *why = "the site lacks slurm-mesh's scheduler plugins";

    if (wrapper.reclaim)
        return;
    if (wrapper.bundles)
        why = wrapper.stepmgr ? "under enable_stepmgr slurmctld cannot see whether a step runs"
                              : "the site has not turned on slurm-mesh's preempt plugin";
    printf("%s, so no job can reclaim this one; --mesh-idle gives idle nodes back", why);
}

int main(int argc, char **argv)
{
    const char *question = argc == 2 ? argv[1] : "";

    if (strcmp(question, "suspects") == 0) {
        print_suspects();
    } else if (strcmp(question, "avoid") == 0) {
        if (!scheduler_features_load().bundles)
            fputs("the site lacks slurm-mesh's scheduler plugins; --exclude keeps off nodes",
                  stdout);
    } else if (strcmp(question, "reclaim") == 0) {
        print_why_no_reclaim();
    } else {
        fputs("smesh-adviser is started by spank_mesh.so\n", stderr);
        return 2;
    }
    return 0;
}
