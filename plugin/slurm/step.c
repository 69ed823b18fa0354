/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/step.h"

#include <inttypes.h>
#include <slurm/slurm_errno.h>
#include <stdlib.h>

#include "common/wire/field.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/version.h"

json_t *step_layout(uint32_t job, uint32_t step, struct error *error)
{
    slurm_step_id_t id = version_step_id(job, step);

    conf_load();

    slurm_step_layout_t *layout = slurm_job_step_layout_get(&id);

    if (!layout) {
        error_set(error, "cannot ask Slurm about step %" PRIu32 ".%" PRIu32 ": %s", job, step,
                  slurm_strerror(errno));
        return NULL;
    }

    hostlist_ptr hosts = slurm_hostlist_create(layout->node_list);
    json_t *nodes = json_object();
    char *name;

    for (uint32_t i = 0; i < layout->node_cnt && (name = slurm_hostlist_shift(hosts)); i++) {
        struct rankset ranks = {0};

        for (uint32_t task = 0; task < layout->tasks[i]; task++)
            rankset_add(&ranks, layout->tids[i][task], layout->tids[i][task]);
        json_object_set_new(nodes, name, field_from_ranks(&ranks));
        rankset_clear(&ranks);
        free(name);
    }
    slurm_hostlist_destroy(hosts);
    slurm_job_step_layout_free(layout);
    return nodes;
}

static bool has_pids(const job_step_pids_response_msg_t *response)
{
    void *cursor = slurm_list_iterator_create(response->pid_list);
    const job_step_pids_t *pids = slurm_list_next(cursor);

    slurm_list_iterator_destroy(cursor);
    return pids && pids->pid_cnt > 0;
}

bool step_answers(uint32_t job, uint32_t step, const char *node)
{
    slurm_step_id_t id = version_step_id(job, step);
    job_step_pids_response_msg_t *response = NULL;

    conf_load();

    bool answered = slurm_job_step_get_pids(&id, (char *)node, &response) == SLURM_SUCCESS &&
                    response && response->pid_list && has_pids(response);

    if (response)
        slurm_job_step_pids_response_msg_free(response);
    return answered;
}

bool step_can_take_uneven_gpus(void)
{
    return SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 2, 0);
}
