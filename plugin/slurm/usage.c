/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/usage.h"

#include <string.h>
#include <unistd.h>

#include "common/os/spawn.h"
#include "common/text/units.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/rpc.h"

#define SCONTROL_TIMEOUT (30 * SECOND)
#define CONFIG_MAX (4 << 20)

extern slurm_conf_t slurm_conf;

json_t *usage_steps_with(uint32_t job, const char *options)
{
    job_step_info_response_msg_t *info = query_steps(job, NULL);

    if (!info)
        return NULL;

    json_t *steps = json_array();

    for (uint32_t i = 0; i < info->job_step_count; i++) {
        const job_step_info_t *step = &info->job_steps[i];

        if (step->step_id.job_id == job && step->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID &&
            step->submit_line && strstr(step->submit_line, options))
            json_array_append_new(steps, json_integer(step->step_id.step_id));
    }
    slurm_free_job_step_info_response_msg(info);
    return steps;
}

/* At rest the interactive step has its shell, and the extern step may have a sleep. */
static void add_shell_nodes(json_t *busy, job_step_info_t *step)
{
    job_step_pids_response_msg_t *response = NULL;
    json_t *nodes = json_object();
    uint32_t at_rest = step->step_id.step_id == SLURM_EXTERN_CONT ? COMPAT_EXTERN_SLEEPS : 1;

    hosts_add(nodes, step->nodes);
    RPC(slurm_job_step_get_pids(&step->step_id, step->nodes, &response));
    if (response && response->pid_list) {
        void *cursor = slurm_list_iterator_create(response->pid_list);

        for (const job_step_pids_t *pids; (pids = slurm_list_next(cursor));) {
            if (pids->node_name && pids->pid_cnt <= at_rest)
                json_object_del(nodes, pids->node_name);
        }
        slurm_list_iterator_destroy(cursor);
    }
    if (response)
        slurm_job_step_pids_response_msg_free(response);
    json_object_update(busy, nodes);
    json_decref(nodes);
}

json_t *usage_shell_nodes(uint32_t job)
{
    job_step_info_response_msg_t *info = query_steps(job, NULL);

    if (!info)
        return NULL;

    json_t *busy = json_object();

    for (uint32_t i = 0; i < info->job_step_count; i++) {
        job_step_info_t *step = &info->job_steps[i];

        if (step->step_id.step_id == SLURM_EXTERN_CONT ||
            step->step_id.step_id == SLURM_INTERACTIVE_STEP)
            add_shell_nodes(busy, step);
    }
    slurm_free_job_step_info_response_msg(info);
    return busy;
}

bool usage_nodes_are_private(void)
{
    conf_load();
    return getuid() != 0 &&
           (slurm_conf.private_data & (PRIVATE_DATA_NODES | PRIVATE_DATA_PARTITIONS));
}

/* Whether the line "KEY = VALUE" has `word` in its value. */
static bool setting_has(const char *config, const char *key, const char *word)
{
    const char *line = strstr(config, key);
    const char *value = line ? line + strlen(key) : "";

    return memmem(value, strcspn(value, "\n"), word, strlen(word));
}

/* libslurm's header does not describe how it lists cgroup.conf, and a configless client has no such
 * file, so scontrol is asked. */
bool usage_devices_are_constrained(void)
{
    char *argv[] = {"/usr/bin/env", "scontrol", "show", "config", NULL};
    struct text output = {0};

    spawn_capture(argv, false, SCONTROL_TIMEOUT, CONFIG_MAX, &output);

    const char *config = text_string(&output);
    bool constrained =
        !strstr(config, "\nTaskPlugin ") || (setting_has(config, "\nTaskPlugin ", "cgroup") &&
                                             !setting_has(config, "\nConstrainDevices ", "no"));

    text_clear(&output);
    return constrained;
}
