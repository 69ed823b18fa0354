/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/node_step.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "config.h"
#include "plugin/cli/doctor/checks.h"
#include "plugin/cli/doctor/port_check.h"
#include "plugin/cli/doctor/slurm_command.h"
#include "plugin/proto/messages.h"

#define STAGE_TIMEOUT (20 * SECOND)

/* Runs smesh, or reports the stage "absent". A smesh without the subcommand exits with 2. */
static const char script[] =
    "if test -x \"$0\"; then \"$0\" \"$@\"; code=$?; test $code = 2 || exit $code; fi; echo "
    "\"{\\\"node\\\":\\\"$SLURMD_NODENAME\\\",\\\"stage\\\":\\\"absent\\\"}\"";

struct node_step {
    const struct doctor *doctor;
    struct findings *findings;
    struct path smesh; /* this program, which the nodes should have at the same path */
    struct slurm_command srun;
    json_t *nodes;
    json_t *stages; /* {NODE: its last doctor_stage} */
};

static int start_srun(struct node_step *step, const char *partition, uint16_t port,
                      struct error *error)
{
    const struct doctor *doctor = step->doctor;
    struct text list = {0};
    char count[24];
    char immediate[32];
    json_t *args =
        MESSAGE_PACK(doctor_args, .version = PACKAGE_VERSION, .low = doctor->site->ports.low,
                     .high = doctor->site->ports.high, .port = port, .marker = doctor->has_marker);
    char args_text[256] = "";
    const char *name;
    json_t *address;

    json_dumpb(args, args_text, sizeof(args_text) - 1, JSON_COMPACT);
    json_decref(args);
    json_object_foreach(step->nodes, name, address)
        text_add_item(&list, ",", "%s", name);
    snprintf(count, sizeof(count), "%zu", json_object_size(step->nodes));
    snprintf(immediate, sizeof(immediate), "--immediate=%d",
             (int)((doctor->wait + SECOND - 1) / SECOND));

    /* clang-format off */
    const char *argv[32] = {
        "srun", "--job-name=smesh-doctor", "--nodelist", text_string(&list), "--nodes", count,
        "--ntasks", count, "--ntasks-per-node=1", "--cpus-per-task=1", immediate, "--time=2",
        "--chdir=/", "--export=ALL", "--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--quiet"};
    /* clang-format on */
    const char *command[] = {"/bin/sh",     "-c",         script,   step->smesh.text,
                             "doctor-node", doctor->host, args_text};
    size_t used = 0;

    while (argv[used])
        used++;
    argv[used++] = doctor->in_job ? "--overlap" : "--partition";
    if (!doctor->in_job)
        argv[used++] = partition;
    if (doctor->has_plugin)
        argv[used++] = "--no-mesh";
    memcpy(argv + used, command, sizeof(command));

    int result = slurm_command_start(&step->srun, argv, error);

    text_clear(&list);
    return result;
}

/* The last stage that a node has reported, with NULL fields if there is none. */
static struct msg_doctor_stage stage_of(const struct node_step *step, const char *node)
{
    struct msg_doctor_stage stage;

    MESSAGE_UNPACK(doctor_stage, json_object_get(step->stages, node), &stage, NULL);
    return stage;
}

static bool is_at(const struct node_step *step, const char *node, const char *stage)
{
    const char *last = stage_of(step, node).stage;

    return last && strcmp(last, stage) == 0;
}

static size_t count_at(const struct node_step *step, const char *stage)
{
    size_t count = 0;
    const char *node;
    json_t *latest;

    json_object_foreach(step->stages, node, latest)
        count += is_at(step, node, stage) || is_at(step, node, "absent");
    return count;
}

/* srun's own output, and a prolog's, is mixed in with the messages, and is skipped. */
static void parse_line(struct node_step *step, const char *line)
{
    const char *brace = line + strcspn(line, "{\n");
    json_t *json = json_loadb(brace, strcspn(brace, "\n"), 0, NULL);
    struct msg_doctor_stage stage;
    struct msg_doctor_finding finding;

    if (MESSAGE_UNPACK(doctor_stage, json, &stage, NULL) == 0 &&
        json_object_get(step->nodes, stage.node))
        json_object_set(step->stages, stage.node, json);
    else if (MESSAGE_UNPACK(doctor_finding, json, &finding, NULL) == 0 &&
             json_object_get(step->nodes, finding.node))
        findings_add(&(struct findings){step->findings->list, finding.node}, finding.check,
                     findings_parse_level(finding.level), finding.cure, "%s", finding.text);
    json_decref(json);
}

/* Reads until `count` nodes have reached `stage` or are "absent". */
static void wait_for_stage(struct node_step *step, const char *stage, size_t count,
                           int64_t deadline)
{
    const char *line;

    while (count_at(step, stage) < count && (line = slurm_command_read_line(&step->srun, deadline)))
        parse_line(step, line);
}

static void check_credentials(const struct node_step *step)
{
    struct error error;
    const char *node;
    json_t *latest;

    json_object_foreach(step->stages, node, latest) {
        struct findings of_node = {step->findings->list, node};
        const char *credential = stage_of(step, node).credential;

        if (credential && check_credential(credential, &error) < 0)
            findings_add(&of_node, "munge", LEVEL_PROBLEM,
                         "give all hosts the same munge key, the same user ids and the right time",
                         "ranks run untracked, since %s refuses their credentials (%s)",
                         step->doctor->host, error.text);
    }
}

/* Connects from here to each node, and tells the nodes to connect to the first one. */
static void check_ports(struct node_step *step)
{
    struct port_probe probes[PORT_PROBES_MAX];
    const char *names[PORT_PROBES_MAX];
    char line[1024] = "\n";
    size_t count = 0;
    const char *node;
    json_t *address;

    json_object_foreach(step->nodes, node, address) {
        uint16_t port = (uint16_t)stage_of(step, node).port;

        if (port) {
            names[count] = node;
            probes[count++] = (struct port_probe){json_string_value(address), port, 0};
        }
    }
    if (count > 0)
        snprintf(line, sizeof(line), "%s %s %u\n", names[0], probes[0].address, probes[0].port);
    send(step->srun.input, line, strlen(line), MSG_NOSIGNAL);
    port_check_connect(probes, count);
    snprintf(line, sizeof(line), "from %s", step->doctor->host);
    for (size_t i = 0; i < count; i++)
        port_check_report(&(struct findings){step->findings->list, names[i]}, &probes[i],
                          step->doctor->site->ports, line);
}

static void report_unfinished(const struct node_step *step, const char *reason)
{
    const char *node;
    json_t *address;

    json_object_foreach(step->nodes, node, address) {
        struct findings of_node = {step->findings->list, node};

        if (is_at(step, node, "absent"))
            findings_add(&of_node, "programs", LEVEL_PROBLEM,
                         "install slurm-mesh there, under the same prefix as here",
                         "there is no %s of this version, so nothing else was checked there",
                         step->smesh.text);
        else if (!is_at(step, node, "done"))
            findings_add(
                &of_node, "nodes", LEVEL_UNCHECKED,
                "see whether `srun -w NODE true` works, and whether a file system hangs there",
                "the checks did not finish: %s", reason);
    }
}

int node_step_run(const struct doctor *doctor, const char *partition, json_t *nodes,
                  struct findings *findings, struct error *error)
{
    struct node_step step = {
        .doctor = doctor, .findings = findings, .nodes = nodes, .stages = json_object()};
    uint16_t port;
    int listener = port_check_listen(&(struct findings){findings->list, doctor->host},
                                     doctor->site->ports, &port);

    if (readlink("/proc/self/exe", step.smesh.text, sizeof(step.smesh.text) - 1) < 0) {
        error_errno(error, "cannot find the path of smesh");
    } else if (start_srun(&step, partition, port, error) == 0) {
        wait_for_stage(&step, "listening", json_object_size(nodes),
                       clock_steady() + doctor->wait + STAGE_TIMEOUT);
        if (doctor->has_munge)
            check_credentials(&step);
        check_ports(&step);
        wait_for_stage(&step, "done", json_object_size(step.stages),
                       clock_steady() + STAGE_TIMEOUT);

        bool all_answered = json_object_size(step.stages) == json_object_size(nodes);

        if (slurm_command_finish(
                &step.srun, clock_steady() + (all_answered ? STAGE_TIMEOUT : SECOND), error) == 0)
            error_set(error, "srun ended early");
    }

    bool answered = json_object_size(step.stages) > 0;

    if (answered)
        report_unfinished(&step, error->text);
    file_close(listener);
    json_decref(step.stages);
    return answered ? 0 : -1;
}
