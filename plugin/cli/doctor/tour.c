/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/tour.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/cli/doctor/reach.h"
#include "plugin/cli/doctor/tool.h"

#define CURE_BUSY "run `smesh doctor` when they are idle, or inside a job that has them"

/* Takes a line of sinfo. A node in several partitions is visited through the default one, or else
 * the first that is up. */
static void take_row(json_t *nodes, char *line)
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
    int64_t most = REACH_MAX;

    if (known && (!up || (!star && field_flag(known, "up"))))
        return;
    if (star)
        *star = '\0';
    count_parse(dash ? dash + 1 : fields[5], 1, REACH_MAX, &most, NULL);
    json_object_set_new(nodes, fields[0],
                        json_pack("{ss ss ss sb sI}", "address", fields[1], "state", fields[2],
                                  "partition", fields[3], "up", up, "most", (json_int_t)most));
}

/* {NAME: {address, state, partition, up, most}}, where `most` is the size of the largest visit. */
static json_t *list_nodes(const struct itinerary *itinerary, struct error *error)
{
    const char *argv[10] = {"sinfo", "--Node", "--noheader", "--format=%N|%o|%T|%P|%a|%s"};
    size_t used = 4;

    if (itinerary->partition) {
        argv[used++] = "--partition";
        argv[used++] = itinerary->partition;
    }
    if (itinerary->nodelist) {
        argv[used++] = "--nodes";
        argv[used++] = itinerary->nodelist;
    }

    char *output = tool_run(argv, error);
    json_t *nodes = output ? json_object() : NULL;

    for (char *rest = output; rest;)
        take_row(nodes, strsep(&rest, "\n"));
    free(output);
    return nodes;
}

/* Returns {PARTITION: [{NODE: ADDRESS}, ...]}, with an object for each visit. sinfo calls a node
 * plain "idle" only if it is awake, and not reserved, planned for a job or draining. */
static json_t *plan_visits(json_t *nodes, bool in_job, struct findings *findings)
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

        json_t *visits = json_object_get(plan, partition);

        if ((int64_t)json_object_size(json_array_get(visits, json_array_size(visits) - 1)) >=
            field_number(node, "most"))
            json_array_append_new(visits, json_object());
        json_object_set(json_array_get(visits, json_array_size(visits) - 1), name,
                        json_object_get(node, "address"));
    }
    return plan;
}

static void announce(const struct visit *visit, const char *partition, const json_t *visits,
                     bool dry_run)
{
    size_t jobs = json_array_size(visits);
    size_t count = 0;

    for (size_t i = 0; i < jobs; i++)
        count += json_object_size(json_array_get(visits, i));
    if (visit->in_job)
        fprintf(stderr,
                "smesh: doctor %s one task on %zu node%s of this job, and allocate nothing\n",
                dry_run ? "would run" : "will run", count, count == 1 ? "" : "s");
    else
        fprintf(stderr,
                "smesh: doctor %s allocate one CPU on %zu idle node%s of partition %s, in %zu "
                "job%s of a few seconds, and wait at most %s for %s\n",
                dry_run ? "would" : "will", count, count == 1 ? "" : "s", SANITIZED(partition, 64),
                jobs, jobs == 1 ? "" : "s", duration_format(visit->wait).text,
                jobs == 1 ? "it" : "each");
}

/* After one visit that fails, the rest of the partition is not tried: that would multiply the wait.
 */
static void tour_partition(const struct visit *visit, const char *partition, const json_t *visits,
                           bool dry_run, struct findings *findings)
{
    const char *cure = dry_run ? "run it without --dry-run"
                               : "try again with a longer --wait or another --partition, set "
                                 "SLURM_ACCOUNT or SLURM_QOS, or run it inside a job";
    struct error why = {"this is a dry run"};
    bool going = !dry_run;
    const char *name;
    json_t *address;
    json_t *nodes;
    size_t i;

    announce(visit, partition, visits, dry_run);
    json_array_foreach(visits, i, nodes) {
        going = going && visit_nodes(visit, partition, nodes, findings, &why) == 0;
        if (going)
            continue;
        json_object_foreach(nodes, name, address)
            findings_add(&(struct findings){findings->list, name}, "nodes", LEVEL_UNCHECKED, cure,
                         "not visited: %s", why.text);
    }
}

void tour_nodes(const struct visit *visit, const struct itinerary *itinerary,
                struct findings *findings)
{
    struct error error = {"Slurm has no such nodes"};
    json_t *nodes = list_nodes(itinerary, &error);
    json_t *plan = plan_visits(nodes, visit->in_job, findings);
    const char *partition;
    json_t *visits;

    if (json_object_size(nodes) == 0)
        findings_add(findings, "nodes", LEVEL_PROBLEM,
                     "see `sinfo --Node` for the nodes and their partitions",
                     "none was checked: %s", error.text);
    json_object_foreach(plan, partition, visits)
        tour_partition(visit, partition, visits, itinerary->dry_run, findings);
    json_decref(plan);
    json_decref(nodes);
}
