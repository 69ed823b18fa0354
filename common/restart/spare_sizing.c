/* SPDX-License-Identifier: MIT */
#include "common/restart/spare_sizing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

int spare_sizing_job(struct node_counts *job, const struct node_counts *own, int64_t spares,
                     struct error *error)
{
    int64_t nodes = own->nodes;
    int64_t per_node = own->tasks_per_node;

    if (!nodes && own->tasks > 1 && !per_node)
        return error_set(error,
                         "--mesh-spares needs to know how many ranks a spare must hold: add -N or "
                         "--ntasks-per-node");
    if (!nodes)
        nodes = per_node && own->tasks ? howmany(own->tasks, per_node) : 1;
    if (own->tasks) {
        nodes = MIN(nodes, own->tasks);
        per_node = MAX(per_node, howmany(own->tasks, nodes));
    }
    *job = (struct node_counts){
        .nodes = nodes + spares,
        .max_nodes = MAX(nodes, own->max_nodes) + spares,
        .tasks_per_node = per_node,
    };
    return 0;
}

int spare_sizing_step(struct node_counts *step, const struct node_counts *own,
                      const struct node_counts *job, int64_t spares, struct error *error)
{
    int64_t working = job->nodes - spares;
    int64_t nodes = own->nodes ? MIN(MAX(own->nodes, own->max_nodes), working) : working;
    int64_t per_node = own->tasks_per_node ? own->tasks_per_node : job->tasks_per_node;
    int64_t tasks = own->tasks;

    if (working < 1)
        return error_set(error,
                         "--mesh-spares=%" PRId64 " leaves no node to work on in a job of %" PRId64
                         ": ask for more nodes or fewer spares",
                         spares, job->nodes);
    if (own->nodes > working)
        return error_set(error,
                         "%" PRId64 " working nodes and --mesh-spares=%" PRId64
                         " do not fit in a job of %" PRId64 ": ask for a job with %" PRId64,
                         own->nodes, spares, job->nodes, own->nodes + spares);
    if (!tasks && per_node)
        tasks = nodes * per_node;
    if (!tasks && job->tasks)
        tasks = MAX(1, job->tasks * nodes / job->nodes);
    if (tasks && per_node && !own->nodes)
        nodes = MIN(nodes, howmany(tasks, per_node));
    *step = (struct node_counts){.nodes = tasks ? MIN(nodes, tasks) : nodes, .tasks = tasks};
    return 0;
}

bool spare_sizing_needs_all(const struct node_counts *own, const struct node_counts *job,
                            int64_t spares)
{
    int64_t per_node = own->tasks_per_node ? own->tasks_per_node : job->tasks_per_node;

    if (own->nodes || !own->tasks)
        return own->nodes && own->nodes + spares > job->nodes;
    return own->tasks == job->tasks ||
           (per_node && howmany(own->tasks, per_node) + spares > job->nodes);
}

int64_t spare_sizing_cpus(const char *list, size_t index)
{
    while (list) {
        char *end;
        int64_t cpus = strtoll(list, &end, 10);
        size_t repeats = strncmp(end, "(x", 2) == 0 ? strtoul(end + 2, &end, 10) : 1;

        if (index < repeats)
            return MIN(MAX(cpus, 0), INT32_MAX);
        index -= repeats;
        list = strchr(end, ',');
        list = list ? list + 1 : NULL;
    }
    return 0;
}
