/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh doctor: checks this host, then slurmctld, then the nodes. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/units.h"
#include "config.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/doctor/checks.h"
#include "plugin/cli/doctor/node_batches.h"
#include "plugin/cli/doctor/slurm_command.h"
#include "plugin/proto/variables.h"

#define WAIT_DEFAULT (10 * SECOND)
#define WAIT_MAX (10 * MINUTE)

/* Returns false if Slurm's commands do not work here, in which case libslurm would not either. */
static bool check_this_host(struct doctor *doctor, struct site *site, struct findings *findings)
{
    struct error error;
    struct path marker;
    char *output = slurm_command_run((const char *[]){"srun", "--version", NULL}, &error);

    check_programs(findings);
    if (!output) {
        findings_add(findings, "slurm", LEVEL_PROBLEM,
                     "put Slurm's commands on PATH, and mend slurm.conf and plugstack.conf until "
                     "`srun --version` works",
                     "%s", error.text);
        findings_add(findings, "slurm", LEVEL_UNCHECKED, "mend Slurm first",
                     "the plugin, munge, ports, state folder, ptrace, scheduler and nodes");
        return false;
    }
    doctor->has_plugin =
        check_plugin(findings, strstr(output, VERSION_PROBE_PREFIX), PACKAGE_VERSION, site);
    doctor->has_munge = check_munge(findings);
    doctor->has_marker = doctor->has_plugin && check_state(findings, site, doctor->host, &marker) &&
                         file_replace(marker.text, "", 0, false, NULL) == 0;
    free(output);
    return true;
}

static void run_checks(const struct command_args *args, struct doctor *doctor, struct site *site,
                       json_t *list)
{
    struct node_filter filter = {args_flag(args, "partition"), args_flag(args, "nodelist"),
                                 args_flag(args, "dry-run")};
    struct findings of_host = {list, doctor->host};
    struct findings of_cluster = {list, NULL};

    if (doctor->in_job && !filter.nodelist)
        filter.nodelist = getenv("SLURM_JOB_NODELIST");
    setenv(ENV_VERSION_PROBE, "?", 1);
    if (!check_this_host(doctor, site, &of_host))
        return;

    bool answers = check_scheduler(&of_cluster);
    bool local = args_flag(args, "local");

    if (local)
        check_ptrace(&of_host);
    if (answers && !local)
        node_batches_run(doctor, &filter, &of_cluster);
    else
        findings_add(&of_cluster, "nodes", LEVEL_UNCHECKED,
                     local ? "run it without --local" : "mend Slurm first",
                     "the nodes, and the ports between them");
}

static int run(const struct command_args *args)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct site site = {0};
    struct doctor doctor = {
        .host = host, .site = &site, .in_job = getenv("SLURM_JOB_ID"), .wait = WAIT_DEFAULT};

    if (args_time(args, "wait", SECOND, WAIT_MAX, &doctor.wait) != EXIT_YES)
        return EXIT_USAGE;
    gethostname(host, sizeof(host) - 1);
    host[strcspn(host, ".")] = '\0';

    struct findings findings = {.list = json_array()};

    run_checks(args, &doctor, &site, findings.list);
    findings_sort(&findings);

    bool healthy = findings_count(&findings, LEVEL_PROBLEM) == 0;

    if (args_flag(args, "json"))
        command_print_json(json_pack("{si sb sb sO}", "version", 1, "healthy", healthy, "complete",
                                     findings_count(&findings, LEVEL_UNCHECKED) == 0, "findings",
                                     findings.list));
    else
        findings_print(&findings);
    json_decref(findings.list);
    site_clear(&site);
    return healthy ? EXIT_YES : EXIT_NO;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Check the installation, and say how to mend what is wrong",
    .flags =
        (const struct flag[]){
            {"local", NULL, "check only this host and slurmctld; allocate nothing"},
            {"dry-run", NULL, "say what would be allocated, and do not"},
            {"partition", "NAME", "only the nodes of this partition"},
            {"nodelist", "HOSTLIST", "only these nodes"},
            {"wait", "TIME", "the longest wait for an allocation (default: 10s)"},
            FLAG_JSON,
            {0}},
    .run = run,
};
