/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh doctor-node: the hidden subcommand that `smesh doctor` runs on each node.
 * plugin/proto/doctor.def has the protocol. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/doctor/checks.h"
#include "plugin/cli/doctor/port_check.h"
#include "plugin/proto/messages.h"
#include "plugin/proto/variables.h"

struct node_check {
    struct findings findings;
    const char *node;
    const char *doctor_host;
    struct msg_doctor_args args;
    struct port_range ports; /* the doctor's */
};

/* Prints the findings so far, and then `stage`, whose reference it takes. */
static void report_stage(struct node_check *check, json_t *stage)
{
    json_t *finding;
    size_t i;

    json_array_foreach(check->findings.list, i, finding)
        command_print_json(
            MESSAGE_PACK(doctor_finding, .node = check->node, .check = field_text(finding, "check"),
                         .level = field_text(finding, "level"), .text = field_text(finding, "text"),
                         .cure = json_string_value(json_object_get(finding, "cure"))));
    json_array_clear(check->findings.list);
    command_print_json(stage);
}

static void check_site(struct node_check *check)
{
    struct findings *findings = &check->findings;
    struct path marker;
    struct site site;

    if (!check_plugin(findings, getenv(ENV_VERSION_PROBE), check->args.version, &site))
        return;
    if (site.ports.low != check->ports.low || site.ports.high != check->ports.high)
        findings_add(
            findings, "ports", LEVEL_PROBLEM,
            "give all hosts the same ports= in plugstack.conf, or smesh cannot find their jobs",
            "the range is %u-%u, but on %s it is %u-%u", site.ports.low, site.ports.high,
            check->doctor_host, check->ports.low, check->ports.high);
    if (check_state(findings, &site, check->doctor_host, &marker) && check->args.marker &&
        access(marker.text, F_OK) < 0)
        findings_add(
            findings, "state", LEVEL_WARNING,
            "have state_dir= in plugstack.conf name a folder of mode 1777 that all hosts share",
            "the folder is not shared with %s, where smesh will not see batch jobs that have ended",
            check->doctor_host);
    site_clear(&site);
}

static void check_connection(struct node_check *check, const char *host, const char *address,
                             int64_t port)
{
    struct port_probe probe = {address, (uint16_t)port, 0};
    char direction[300];

    if (!address || !port)
        return;
    snprintf(direction, sizeof(direction), "to %s", host);
    port_check_connect(&probe, 1);
    port_check_report(&check->findings, &probe, check->ports, direction);
}

static void check_connections(struct node_check *check, char *line)
{
    const char *node = strsep(&line, " ");
    const char *address = strsep(&line, " ");

    /* Agents use this address to reach a controller on the host of srun. */
    check_connection(check, check->doctor_host, getenv("SLURM_SRUN_COMM_HOST"), check->args.port);
    if (line && strcmp(node, check->node) != 0)
        check_connection(check, node, address, strtol(line, NULL, 10));
}

static void run_checks(struct node_check *check)
{
    char line[1024];
    uint16_t port;

    check_site(check);
    check_programs(&check->findings);
    check_ptrace(&check->findings);

    char *credential = check_munge(&check->findings) ? check_make_credential(NULL) : NULL;

    port_check_listen(&check->findings, check->ports, &port);
    report_stage(check, MESSAGE_PACK(doctor_stage, .node = check->node, .stage = "listening",
                                     .port = port, .credential = credential));
    free(credential);
    if (fgets(line, sizeof(line), stdin)) {
        check_connections(check, line);
        report_stage(check, MESSAGE_PACK(doctor_stage, .node = check->node, .stage = "done"));
    }
    /* Keep listening, since other nodes may not have tried our port yet. */
    while (getchar() != EOF)
        continue;
}

static int run(const struct command_args *args)
{
    struct node_check check = {.node = getenv("SLURMD_NODENAME"), .doctor_host = args->operands[0]};
    json_t *json = json_loads(args->operands[1], 0, NULL);

    if (!check.node || MESSAGE_UNPACK(doctor_args, json, &check.args, NULL) < 0) {
        json_decref(json);
        return command_fail(EXIT_USAGE, "doctor-node is started by smesh doctor, and not by hand");
    }
    setlinebuf(stdout);
    check.findings.list = json_array();
    check.ports = (struct port_range){(uint16_t)check.args.low, (uint16_t)check.args.high};
    run_checks(&check);
    json_decref(check.findings.list);
    json_decref(json);
    return EXIT_YES;
}

const struct command doctor_node_command = {
    .name = "doctor-node",
    .operands = "HOST ARGS",
    .summary = "Check this node for smesh doctor",
    .least_operands = 2,
    .most_operands = 2,
    .flags = (const struct flag[]){{0}},
    .run = run,
};
