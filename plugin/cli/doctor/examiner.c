/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-examiner: the part of `smesh doctor` that runs on each node. visit.h has their talk. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/cli/doctor/host.h"
#include "plugin/cli/doctor/reach.h"
#include "plugin/proto/variables.h"

struct examiner {
    struct findings findings;
    const char *node;
    const char *doctor; /* its host */
    json_t *brief;
    struct port_range ports;
};

static void say(const struct examiner *examiner, json_t *message)
{
    json_object_set_new(message, "node", json_string(examiner->node));
    json_dumpf(message, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
}

/* Hands in the findings so far, and then `stage`, whose reference it takes. */
static void reach_stage(struct examiner *examiner, json_t *stage)
{
    for (size_t i = 0; i < json_array_size(examiner->findings.list); i++)
        say(examiner, json_array_get(examiner->findings.list, i));
    json_array_clear(examiner->findings.list);
    say(examiner, stage);
    json_decref(stage);
}

static void check_site(struct examiner *examiner)
{
    struct findings *findings = &examiner->findings;
    char marker[PATH_MAX];
    struct site site;

    if (!host_check_plugin(findings, getenv(ENV_SIGNATURE), field_text(examiner->brief, "version"),
                           &site))
        return;
    if (site.ports.low != examiner->ports.low || site.ports.high != examiner->ports.high)
        findings_add(
            findings, "ports", LEVEL_PROBLEM,
            "give all hosts the same ports= in plugstack.conf, or smesh cannot find their jobs",
            "the range is %u-%u, but on %s it is %u-%u", site.ports.low, site.ports.high,
            examiner->doctor, examiner->ports.low, examiner->ports.high);
    if (host_check_state(findings, &site, examiner->doctor, marker) &&
        field_flag(examiner->brief, "marker") && access(marker, F_OK) < 0)
        findings_add(
            findings, "state", LEVEL_WARNING,
            "have state_dir= in plugstack.conf name a folder of mode 1777 that all hosts share",
            "the folder is not shared with %s, where smesh will not see batch jobs that have ended",
            examiner->doctor);
    site_clear(&site);
}

static void check_way(struct examiner *examiner, const char *host, const char *address,
                      int64_t port)
{
    struct reach reach = {address, (uint16_t)port, 0};
    char way[300];

    if (!address || !port)
        return;
    snprintf(way, sizeof(way), "to %s", host);
    reach_try(&reach, 1);
    reach_report(&examiner->findings, &reach, examiner->ports, way);
}

static void check_ways(struct examiner *examiner, char *line)
{
    const char *node = strsep(&line, " ");
    const char *address = strsep(&line, " ");

    /* Agents find a controller beside srun at this address. */
    check_way(examiner, examiner->doctor, getenv("SLURM_SRUN_COMM_HOST"),
              field_number(examiner->brief, "port"));
    if (line && strcmp(node, examiner->node) != 0)
        check_way(examiner, node, address, strtol(line, NULL, 10));
}

int main(int argc, char **argv)
{
    struct examiner examiner = {.node = getenv("SLURMD_NODENAME"),
                                .brief = argc == 3 ? json_loads(argv[2], 0, NULL) : NULL};
    char line[1024];
    uint16_t port;

    if (!examiner.node || !examiner.brief) {
        fputs("smesh-examiner is started by smesh doctor, and not by hand\n", stderr);
        return 2;
    }
    examiner.doctor = argv[1];
    examiner.findings.list = json_array();
    examiner.ports = (struct port_range){(uint16_t)field_number(examiner.brief, "low"),
                                         (uint16_t)field_number(examiner.brief, "high")};
    check_site(&examiner);
    host_check_programs(&examiner.findings);
    host_check_ptrace(&examiner.findings);

    char *credential = host_check_munge(&examiner.findings) ? host_make_credential(NULL) : NULL;

    reach_listen(&examiner.findings, examiner.ports, &port);
    reach_stage(&examiner, json_pack("{ss si ss*}", "stage", "listening", "port", port,
                                     "credential", credential));
    free(credential);
    if (fgets(line, sizeof(line), stdin)) {
        check_ways(&examiner, line);
        reach_stage(&examiner, json_pack("{ss}", "stage", "done"));
    }
    /* Other nodes may not yet have tried our port. */
    while (getchar() != EOF)
        continue;
    json_decref(examiner.findings.list);
    json_decref(examiner.brief);
    return 0;
}
