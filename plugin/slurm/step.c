/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/step.h"

#include <inttypes.h>
#include <slurm/slurm_errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/field.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/query.h"

#define COMPONENTS_MAX 128 /* Slurm's own limit */

static json_t *load_layout(uint32_t job, uint32_t step, uint32_t component, struct error *error)
{
    slurm_step_id_t id = compat_step_id(job, step);

    id.step_het_comp = component;

    slurm_step_layout_t *layout = RPC(slurm_job_step_layout_get(&id));

    if (!layout) {
        error_set(error, "cannot ask Slurm about step %" PRIu32 ".%" PRIu32 ": %s", job, step,
                  slurm_strerror(errno));
        return NULL;
    }

    json_t *names = hosts_expand(layout->node_list);
    json_t *nodes = json_object();

    for (uint32_t i = 0; i < layout->node_cnt && i < json_array_size(names); i++) {
        struct rankset ranks = {0};

        for (uint32_t task = 0; task < layout->tasks[i]; task++)
            rankset_add(&ranks, layout->tids[i][task], layout->tids[i][task]);
        json_object_set_new(nodes, json_string_value(json_array_get(names, i)),
                            field_from_ranks(&ranks));
        rankset_clear(&ranks);
    }
    json_decref(names);
    slurm_job_step_layout_free(layout);
    return nodes;
}

json_t *step_layout(uint32_t job, uint32_t step, struct error *error)
{
    return load_layout(job, step, NO_VAL, error);
}

/* Stores the ids of a heterogeneous job's components, by group. Returns whether it is one. */
static bool list_het_jobs(uint32_t job, uint32_t ids[COMPONENTS_MAX])
{
    job_info_msg_t *info = query_job(job, 0, NULL);
    uint32_t leader = info && info->record_count ? info->job_array[0].het_job_id : 0;

    /* Only a query for the leader returns all the components. */
    if (leader && leader != job) {
        slurm_free_job_info_msg(info);
        info = query_job(leader, 0, NULL);
        if (!info)
            return false;
    }
    for (uint32_t i = 0; leader && i < info->record_count; i++) {
        if (info->job_array[i].het_job_offset < COMPONENTS_MAX)
            ids[info->job_array[i].het_job_offset] = info->job_array[i].job_id;
    }
    slurm_free_job_info_msg(info);
    return leader != 0;
}

json_t *step_components(uint32_t job, uint32_t step, struct error *error)
{
    uint32_t ids[COMPONENTS_MAX] = {0};
    json_t *components = json_array();
    bool is_hetjob = list_het_jobs(job, ids);

    for (uint32_t group = 0; group < COMPONENTS_MAX && (!is_hetjob || ids[group]); group++) {
        uint32_t id = is_hetjob ? ids[group] : job;
        json_t *layout = load_layout(id, step, is_hetjob ? NO_VAL : group, error);

        /* A step need not use every component of a heterogeneous job. */
        if (!layout && !is_hetjob)
            break;
        if (layout)
            json_array_append_new(components,
                                  json_pack("{sI sI so}", "job", (json_int_t)id, "group",
                                            (json_int_t)group, "layout", layout));
    }
    if (json_array_size(components) > 0)
        return components;
    json_decref(components);
    return NULL;
}

static bool has_pids(const job_step_pids_response_msg_t *response)
{
    void *cursor = slurm_list_iterator_create(response->pid_list);
    const job_step_pids_t *pids = slurm_list_next(cursor);

    slurm_list_iterator_destroy(cursor);
    return pids && pids->pid_cnt > 0;
}

static enum step_presence probe_node(slurm_step_id_t id, const char *node)
{
    job_step_pids_response_msg_t *response = NULL;
    int result = RPC(slurm_job_step_get_pids(&id, (char *)node, &response));
    enum step_presence presence = result == ESLURM_INVALID_JOB_ID ? STEP_ABSENT : STEP_NO_ANSWER;

    if (result == SLURM_SUCCESS && response && response->pid_list)
        presence = has_pids(response) ? STEP_PRESENT : STEP_ABSENT;
    if (response)
        slurm_job_step_pids_response_msg_free(response);
    return presence;
}

/* In a heterogeneous step, each slurmstepd is addressed by its own component's id. */
static enum step_presence probe_component(uint32_t job, uint32_t step, const char *name)
{
    const char *plus = strchr(name, '+');
    char *node = strndup(name, strcspn(name, "+"));
    json_t *components = node ? step_components(job, step, NULL) : NULL;
    enum step_presence presence = STEP_NO_ANSWER;

    for (size_t i = 0; i < json_array_size(components); i++) {
        const json_t *component = json_array_get(components, i);
        slurm_step_id_t id = compat_step_id((uint32_t)field_number(component, "job"), step);
        int64_t group = field_number(component, "group");

        if (!json_object_get(json_object_get(component, "layout"), node) ||
            (plus && strtol(plus + 1, NULL, 10) != group))
            continue;
        /* If all components belong to one job, the component number distinguishes them. */
        if (json_array_size(components) > 1 &&
            field_number(json_array_get(components, 1), "job") == job)
            id.step_het_comp = (uint32_t)group;
        if (id.job_id != job || id.step_het_comp != NO_VAL)
            presence = probe_node(id, node);
        break;
    }
    json_decref(components);
    free(node);
    return presence;
}

enum step_presence step_probe(uint32_t job, uint32_t step, const char *node)
{
    enum step_presence whole =
        strchr(node, '+') ? STEP_NO_ANSWER : probe_node(compat_step_id(job, step), node);
    enum step_presence component = whole == STEP_PRESENT ? whole : probe_component(job, step, node);

    return component == STEP_NO_ANSWER ? whole : component;
}

json_t *step_list_with_options(uint32_t job, const char *options)
{
    job_step_info_response_msg_t *info = query_steps(job, NULL);
    json_t *steps = info ? json_array() : NULL;

    for (uint32_t i = 0; info && i < info->job_step_count; i++) {
        const job_step_info_t *step = &info->job_steps[i];

        if (step->step_id.job_id == job && step->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID &&
            step->submit_line && strstr(step->submit_line, options))
            json_array_append_new(steps, json_integer(step->step_id.step_id));
    }
    slurm_free_job_step_info_response_msg(info);
    return steps;
}

/* When idle, the interactive step has only its shell, and the extern step at most a sleep. */
static void add_shell_nodes(json_t *busy, job_step_info_t *step)
{
    job_step_pids_response_msg_t *response = NULL;
    json_t *nodes = json_object();
    uint32_t idle_count = step->step_id.step_id == SLURM_EXTERN_CONT ? COMPAT_EXTERN_SLEEPS : 1;

    hosts_add(nodes, step->nodes);
    RPC(slurm_job_step_get_pids(&step->step_id, step->nodes, &response));
    if (response && response->pid_list) {
        void *cursor = slurm_list_iterator_create(response->pid_list);

        for (const job_step_pids_t *pids; (pids = slurm_list_next(cursor));) {
            if (pids->node_name && pids->pid_cnt <= idle_count)
                json_object_del(nodes, pids->node_name);
        }
        slurm_list_iterator_destroy(cursor);
    }
    if (response)
        slurm_job_step_pids_response_msg_free(response);
    json_object_update(busy, nodes);
    json_decref(nodes);
}

json_t *step_shell_nodes(uint32_t job)
{
    job_step_info_response_msg_t *info = query_steps(job, NULL);
    json_t *busy = info ? json_object() : NULL;

    for (uint32_t i = 0; info && i < info->job_step_count; i++) {
        job_step_info_t *step = &info->job_steps[i];

        if (step->step_id.step_id == SLURM_EXTERN_CONT ||
            step->step_id.step_id == SLURM_INTERACTIVE_STEP)
            add_shell_nodes(busy, step);
    }
    slurm_free_job_step_info_response_msg(info);
    return busy;
}
