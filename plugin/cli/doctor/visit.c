/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/visit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "config.h"
#include "paths.h"
#include "plugin/cli/doctor/host.h"
#include "plugin/cli/doctor/reach.h"
#include "plugin/cli/doctor/tool.h"

#define STAGE_TIMEOUT (20 * SECOND)
#define EXAMINER MESH_LIBEXECDIR "/smesh-examiner"

/* A node that lacks the examiner says so itself. */
#define SCRIPT                                                                                     \
    "test -x \"$0\" && exec \"$0\" \"$@\"; echo "                                                  \
    "\"{\\\"node\\\":\\\"$SLURMD_NODENAME\\\",\\\"stage\\\":\\\"absent\\\"}\""

struct round {
    const struct visit *visit;
    struct findings *findings;
    struct tool srun;
    json_t *nodes;
    json_t *stages; /* each node's latest line that has one */
};

static int start_srun(struct round *round, const char *partition, uint16_t port,
                      struct error *error)
{
    const struct visit *visit = round->visit;
    struct text list = {0};
    char count[24];
    char immediate[32];
    char brief[PATH_MAX];
    const char *name;
    json_t *address;

    json_object_foreach(round->nodes, name, address)
        text_add(&list, "%s%s", list.length ? "," : "", name);
    snprintf(count, sizeof(count), "%zu", json_object_size(round->nodes));
    snprintf(immediate, sizeof(immediate), "--immediate=%d",
             (int)((visit->wait + SECOND - 1) / SECOND));
    snprintf(brief, sizeof(brief),
             "{\"version\":\"%s\",\"low\":%u,\"high\":%u,\"port\":%u,\"marker\":%s}",
             PACKAGE_VERSION, visit->site->ports.low, visit->site->ports.high, port,
             visit->has_marker ? "true" : "false");

    const char *argv[32] = {"srun",
                            "--job-name=smesh-doctor",
                            "--nodelist",
                            text_string(&list),
                            "--nodes",
                            count,
                            "--ntasks",
                            count,
                            "--ntasks-per-node=1",
                            "--cpus-per-task=1",
                            immediate,
                            "--time=2",
                            "--chdir=/",
                            "--export=ALL",
                            "--mpi=none",
                            "--kill-on-bad-exit=0",
                            "--wait=0",
                            "--quiet"};
    const char *command[] = {"/bin/sh", "-c", SCRIPT, EXAMINER, visit->host, brief};
    size_t used = 0;

    while (argv[used])
        used++;
    argv[used++] = visit->in_job ? "--overlap" : "--partition";
    if (!visit->in_job)
        argv[used++] = partition;
    if (visit->has_plugin)
        argv[used++] = "--no-mesh";
    memcpy(argv + used, command, sizeof(command));

    int result = tool_start(&round->srun, argv, error);

    text_clear(&list);
    return result;
}

static size_t count_at(const struct round *round, const char *stage)
{
    size_t count = 0;
    const char *node;
    json_t *latest;

    json_object_foreach(round->stages, node, latest)
        count += field_is(latest, "stage", stage);
    return count;
}

static void take_line(struct round *round, const char *line)
{
    const char *brace = strchr(line, '{');
    json_t *message = brace ? json_loads(brace, 0, NULL) : NULL;
    const char *node = field_text(message, "node");
    struct findings of_node = {round->findings->list, node};

    if (json_object_get(round->nodes, node) && json_object_get(message, "stage"))
        json_object_set(round->stages, node, message);
    else if (json_object_get(round->nodes, node))
        findings_adopt(&of_node, message);
    json_decref(message);
}

/* Reads until so many nodes have reached `stage`, or lack the examiner. */
static void await(struct round *round, const char *stage, size_t count, int64_t deadline)
{
    const char *line;

    while (count_at(round, stage) + count_at(round, "absent") < count &&
           (line = tool_line(&round->srun, deadline)))
        take_line(round, line);
}

static void check_credentials(const struct round *round)
{
    struct error error;
    const char *node;
    json_t *latest;

    json_object_foreach(round->stages, node, latest) {
        struct findings of_node = {round->findings->list, node};
        const char *credential = field_text(latest, "credential");

        if (*credential && host_check_credential(credential, &error) < 0)
            findings_add(&of_node, "munge", LEVEL_PROBLEM,
                         "give all hosts the same munge key, the same user ids and the right time",
                         "ranks run untracked, since %s refuses their credentials (%s)",
                         round->visit->host, error.text);
    }
}

/* Tries the way from here to each node, and has each try the way to the first. */
static void check_ports(struct round *round)
{
    struct reach reaches[REACH_MAX];
    const char *names[REACH_MAX];
    char line[1024] = "\n";
    size_t count = 0;
    const char *node;
    json_t *address;

    json_object_foreach(round->nodes, node, address) {
        uint16_t port = (uint16_t)field_number(json_object_get(round->stages, node), "port");

        if (port) {
            names[count] = node;
            reaches[count++] = (struct reach){json_string_value(address), port, 0};
        }
    }
    if (count > 0)
        snprintf(line, sizeof(line), "%s %s %u\n", names[0], reaches[0].address, reaches[0].port);
    send(round->srun.input, line, strlen(line), MSG_NOSIGNAL);
    reach_try(reaches, count);
    snprintf(line, sizeof(line), "from %s", round->visit->host);
    for (size_t i = 0; i < count; i++)
        reach_report(&(struct findings){round->findings->list, names[i]}, &reaches[i],
                     round->visit->site->ports, line);
}

static void report_stragglers(const struct round *round, const char *why)
{
    const char *node;
    json_t *address;

    json_object_foreach(round->nodes, node, address) {
        struct findings of_node = {round->findings->list, node};
        const json_t *latest = json_object_get(round->stages, node);

        if (field_is(latest, "stage", "absent"))
            findings_add(&of_node, "programs", LEVEL_PROBLEM,
                         "install slurm-mesh there, under the same prefix as here",
                         "there is no " EXAMINER ", so nothing else was checked there");
        else if (!field_is(latest, "stage", "done"))
            findings_add(
                &of_node, "nodes", LEVEL_UNCHECKED,
                "see whether `srun -w NODE true` works, and whether a file system hangs there",
                "the checks did not finish: %s", why);
    }
}

int visit_nodes(const struct visit *visit, const char *partition, json_t *nodes,
                struct findings *findings, struct error *error)
{
    struct round round = {
        .visit = visit, .findings = findings, .nodes = nodes, .stages = json_object()};
    uint16_t port;
    int listener =
        reach_listen(&(struct findings){findings->list, visit->host}, visit->site->ports, &port);

    if (start_srun(&round, partition, port, error) == 0) {
        await(&round, "listening", json_object_size(nodes),
              clock_steady() + visit->wait + STAGE_TIMEOUT);
        if (visit->has_munge)
            check_credentials(&round);
        check_ports(&round);
        await(&round, "done", json_object_size(round.stages), clock_steady() + STAGE_TIMEOUT);

        bool all_answered = json_object_size(round.stages) == json_object_size(nodes);

        if (tool_finish(&round.srun, clock_steady() + (all_answered ? STAGE_TIMEOUT : SECOND),
                        error) == 0)
            error_set(error, "srun ended early");
    }

    bool answered = json_object_size(round.stages) > 0;

    if (answered)
        report_stragglers(&round, error->text);
    if (listener >= 0)
        close(listener);
    json_decref(round.stages);
    return answered ? 0 : -1;
}
