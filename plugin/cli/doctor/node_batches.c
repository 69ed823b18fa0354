/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/node_batches.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/cli/doctor/port_check.h"
#include "plugin/cli/doctor/slurm_command.h"

#define CURE_BUSY "run `smesh doctor` when they are idle, or inside a job that has them"

/* A node in several partitions is checked through the default partition, or else through the first
 * one that is up. */
static void parse_sinfo_line(json_t *nodes, char *line)
{
    char *fields[6];

    for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++) {
        if (!(fields[i] = strsep(&line, "|")))
            return;
    }

    char *star = strchr(fields[3], '*');
    const char *dash = strchr(fields[5], '-');
    bool up = strcmp(fields[4], "up") == 0;
    const json_t *known = json_object_get(nodes, fields[0]);
    int64_t max_batch = PORT_PROBES_MAX;

    if (known && (!up || (!star && field_flag(known, "up"))))
        return;
    if (star)
        *star = '\0';
    count_parse(dash ? dash + 1 : fields[5], 1, PORT_PROBES_MAX, &max_batch, NULL);
    json_object_set_new(nodes, fields[0],
                        json_pack("{ss ss ss sb sI}", "address", fields[1], "state", fields[2],
                                  "partition", fields[3], "up", up, "max_batch",
                                  (json_int_t)max_batch));
}

/* Returns {NAME: {address, state, partition, up, max_batch}}. */
static json_t *list_nodes(const struct node_filter *filter, struct error *error)
{
    const char *argv[10] = {"sinfo", "--Node", "--noheader", "--format=%N|%o|%T|%P|%a|%s"};
    size_t used = 4;

    if (filter->partition) {
        argv[used++] = "--partition";
        argv[used++] = filter->partition;
    }
    if (filter->nodelist) {
        argv[used++] = "--nodes";
        argv[used++] = filter->nodelist;
    }

    char *output = slurm_command_run(argv, error);
    json_t *nodes = output ? json_object() : NULL;

    for (char *rest = output; rest;)
        parse_sinfo_line(nodes, strsep(&rest, "\n"));
    free(output);
    return nodes;
}

/* Returns {PARTITION: [{NODE: ADDRESS}, ...]}, with an object for each batch. sinfo shows plain
 * "idle" only for a node that is powered up, and not reserved, planned for a job or draining. */
static json_t *plan_batches(json_t *nodes, bool in_job, struct findings *findings)
{
    json_t *plan = json_object();
    const char *name;
    json_t *node;

    json_object_foreach(nodes, name, node) {
        const char *partition = in_job ? "" : field_text(node, "partition");

        if (!in_job && !(field_is(node, "state", "idle") && field_flag(node, "up"))) {
            findings_add(&(struct findings){findings->list, name}, "nodes", LEVEL_UNCHECKED,
                         CURE_BUSY, "left alone, being %s",
                         field_flag(node, "up") ? field_text(node, "state")
                                                : "in no partition that is up");
            continue;
        }
        if (!json_object_get(plan, partition))
            json_object_set_new(plan, partition, json_pack("[{}]"));

        json_t *batches = json_object_get(plan, partition);

        if ((int64_t)json_object_size(json_array_get(batches, json_array_size(batches) - 1)) >=
            field_number(node, "max_batch"))
            json_array_append_new(batches, json_object());
        json_object_set(json_array_get(batches, json_array_size(batches) - 1), name,
                        json_object_get(node, "address"));
    }
    return plan;
}

static void print_plan(const struct doctor *doctor, const char *partition, const json_t *batches,
                       bool dry_run)
{
    size_t jobs = json_array_size(batches);
    size_t count = 0;

    for (size_t i = 0; i < jobs; i++)
        count += json_object_size(json_array_get(batches, i));
    if (doctor->in_job)
        fprintf(stderr,
                "smesh: doctor %s one task on %zu node%s of this job, and allocate nothing\n",
                dry_run ? "would run" : "will run", count, count == 1 ? "" : "s");
    else
        fprintf(stderr,
                "smesh: doctor %s allocate one CPU on %zu idle node%s of partition %s, in %zu "
                "job%s of a few seconds, and wait at most %s for %s\n",
                dry_run ? "would" : "will", count, count == 1 ? "" : "s", SANITIZED(partition, 64),
                jobs, jobs == 1 ? "" : "s", duration_format(doctor->wait).text,
                jobs == 1 ? "it" : "each");
}

/* After a batch fails, skip the rest of the partition: each batch would wait as long again. */
static void check_partition(const struct doctor *doctor, const char *partition,
                            const json_t *batches, bool dry_run, struct findings *findings)
{
    const char *cure = dry_run ? "run it without --dry-run"
                               : "try again with a longer --wait or another --partition, set "
                                 "SLURM_ACCOUNT or SLURM_QOS, or run it inside a job";
    struct error reason = {"this is a dry run"};
    bool succeeded = !dry_run;
    const char *name;
    json_t *address;
    json_t *nodes;
    size_t i;

    print_plan(doctor, partition, batches, dry_run);
    json_array_foreach(batches, i, nodes) {
        succeeded = succeeded && node_step_run(doctor, partition, nodes, findings, &reason) == 0;
        if (succeeded)
            continue;
        json_object_foreach(nodes, name, address)
            findings_add(&(struct findings){findings->list, name}, "nodes", LEVEL_UNCHECKED, cure,
                         "not visited: %s", reason.text);
    }
}

void node_batches_run(const struct doctor *doctor, const struct node_filter *filter,
                      struct findings *findings)
{
    struct error error = {"Slurm has no such nodes"};
    json_t *nodes = list_nodes(filter, &error);
    json_t *plan = plan_batches(nodes, doctor->in_job, findings);
    const char *partition;
    json_t *batches;

    if (json_object_size(nodes) == 0)
        findings_add(findings, "nodes", LEVEL_PROBLEM,
                     "see `sinfo --Node` for the nodes and their partitions",
                     "none was checked: %s", error.text);
    json_object_foreach(plan, partition, batches)
        check_partition(doctor, partition, batches, filter->dry_run, findings);
    json_decref(plan);
    json_decref(nodes);
}
