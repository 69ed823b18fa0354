/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/cli/doctor/tool.h"
#include "plugin/slurm/scheduler_features.h"

#define CHECK "scheduler"

/* Whether the value of `key` in the output of `scontrol show config` has `part` in it. */
static bool says(const char *config, const char *key, const char *part)
{
    size_t length = strlen(key);

    for (const char *line = config; *line; line += strcspn(line, "\n") + 1) {
        if (strncmp(line, key, length) == 0 && line[length] == ' ')
            return memmem(line + length, strcspn(line + length, "\n"), part, strlen(part));
    }
    return false;
}

static void judge(struct findings *findings, const char *config)
{
    struct scheduler_features wrapper = scheduler_features_load();

    if (wrapper.bundles && wrapper.reclaim)
        findings_add(findings, CHECK, LEVEL_OK, NULL,
                     "slurmctld places bundles, and reclaims expired leases");
    else if (wrapper.bundles && wrapper.stepmgr)
        findings_add(findings, CHECK, LEVEL_OK, NULL,
                     "slurmctld places bundles; under enable_stepmgr it cannot see whether a step "
                     "runs, and so reclaims no lease");
    else if (wrapper.bundles)
        findings_add(
            findings, CHECK, LEVEL_WARNING,
            "set PreemptType=preempt/mesh in slurm.conf, from Slurm 25.05 with PreemptMode=CANCEL, "
            "and restart slurmctld",
            "slurmctld places bundles, but gives no expired lease (--mesh-ttl) to a pending job");
    else if (!says(config, "PluginDir", "slurm-mesh"))
        findings_add(findings, CHECK, LEVEL_OK, NULL,
                     "the optional plugins are not in use; without them slurmctld does not place "
                     "bundles, avoid suspect nodes or reclaim leases");
    else if (!says(config, "SelectType", "select/cons_tres"))
        findings_add(findings, CHECK, LEVEL_PROBLEM,
                     "set SelectType=select/cons_tres, or take the plugins out of PluginDir",
                     "the plugins are in PluginDir, but work only with select/cons_tres");
    else
        findings_add(
            findings, CHECK, LEVEL_PROBLEM,
            "put their folder first in PluginDir, build them --with-slurm-source of the very "
            "release that runs, and restart slurmctld; its log says why it passed them over",
            "the plugins are in PluginDir, but slurmctld does not use them");
}

bool scheduler_check(struct findings *findings)
{
    struct error error;
    char *config = tool_run((const char *[]){"scontrol", "show", "config", NULL}, &error);

    if (!config) {
        findings_add(
            findings, "slurm", LEVEL_PROBLEM,
            "mend Slurm until `scontrol ping` says UP; if munge has a problem, start there", "%s",
            error.text);
        findings_add(findings, CHECK, LEVEL_UNCHECKED, "mend Slurm first",
                     "slurmctld did not answer");
        return false;
    }
    judge(findings, config);
    free(config);
    return true;
}
