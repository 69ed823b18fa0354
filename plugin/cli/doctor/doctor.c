/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh doctor: checks this host, then slurmctld, then the nodes. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/units.h"
#include "config.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/doctor/host.h"
#include "plugin/cli/doctor/scheduler.h"
#include "plugin/cli/doctor/tool.h"
#include "plugin/cli/doctor/tour.h"
#include "plugin/proto/variables.h"

#define WAIT_DEFAULT (10 * SECOND)
#define WAIT_MAX (10 * MINUTE)

/* Returns false if Slurm's commands do not work here, and then libslurm would not either. */
static bool check_this_host(struct visit *visit, struct site *site, struct findings *findings)
{
    struct error error;
    char marker[PATH_MAX];
    char *said = tool_run((const char *[]){"srun", "--version", NULL}, &error);

    host_check_programs(findings);
    if (!said) {
        findings_add(findings, "slurm", LEVEL_PROBLEM,
                     "put Slurm's commands on PATH, and mend slurm.conf and plugstack.conf until "
                     "`srun --version` works",
                     "%s", error.text);
        findings_add(findings, "slurm", LEVEL_UNCHECKED, "mend Slurm first",
                     "the plugin, munge, ports, state folder, ptrace, scheduler and nodes");
        return false;
    }
    visit->has_plugin =
        host_check_plugin(findings, strstr(said, SIGNATURE_START), PACKAGE_VERSION, site);
    visit->has_munge = host_check_munge(findings);
    visit->has_marker = visit->has_plugin &&
                        host_check_state(findings, site, visit->host, marker) &&
                        file_replace(marker, "", 0, false, NULL) == 0;
    free(said);
    return true;
}

static void examine(const struct call *call, struct visit *visit, struct site *site, json_t *list)
{
    struct itinerary itinerary = {call_flag(call, "partition"), call_flag(call, "nodelist"),
                                  call_flag(call, "dry-run")};
    struct findings of_host = {list, visit->host};
    struct findings of_cluster = {list, NULL};

    if (visit->in_job && !itinerary.nodelist)
        itinerary.nodelist = getenv("SLURM_JOB_NODELIST");
    setenv(ENV_SIGNATURE, "?", 1);
    if (!check_this_host(visit, site, &of_host))
        return;

    bool answers = scheduler_check(&of_cluster);

    if (call_flag(call, "local")) {
        host_check_ptrace(&of_host);
        findings_add(&of_cluster, "nodes", LEVEL_UNCHECKED, "run it without --local",
                     "the nodes, and the ports between them");
    } else if (!answers) {
        findings_add(&of_cluster, "nodes", LEVEL_UNCHECKED, "mend Slurm first",
                     "the nodes, and the ports between them");
    } else {
        tour_nodes(visit, &itinerary, &of_cluster);
    }
}

static int run(const struct call *call)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct site site = {0};
    struct visit visit = {
        .host = host, .site = &site, .in_job = getenv("SLURM_JOB_ID"), .wait = WAIT_DEFAULT};

    if (call_time(call, "wait", SECOND, WAIT_MAX, &visit.wait) != EXIT_YES)
        return EXIT_USAGE;
    gethostname(host, sizeof(host) - 1);
    host[strcspn(host, ".")] = '\0';

    struct findings findings = {.list = json_array()};

    examine(call, &visit, &site, findings.list);
    findings_sort(&findings);

    bool healthy = findings_count(&findings, LEVEL_PROBLEM) == 0;

    if (call_flag(call, "json"))
        call_print_json(json_pack("{si sb sb sO}", "version", 1, "healthy", healthy, "complete",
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
