/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asks slurmctld for an allocation now, for each line "TASKS CPUS-PER-TASK MEM-PER-CPU GPUS
 * [HINT]", and answers with its nodes and their CPUs. Unlike salloc, it does not wait for the
 * nodes. */
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void describe(job_desc_msg_t *job, char *line, char gpus[32], char **hint)
{
    slurm_init_job_desc_msg(job);
    job->user_id = getuid();
    job->group_id = getgid();
    job->immediate = 1;
    job->min_nodes = 1;
    job->num_tasks = (uint32_t)strtoul(line, &line, 10);
    job->cpus_per_task = (uint16_t)strtoul(line, &line, 10);
    job->min_cpus = job->num_tasks * job->cpus_per_task;
    job->pn_min_memory = strtoul(line, &line, 10) | MEM_PER_CPU;

    unsigned long count = strtoul(line, &line, 10);

    snprintf(gpus, 32,
             SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER) < 24 ? "gres:gpu:%lu" : "gres/gpu:%lu",
             count);
    job->tres_per_job = count ? gpus : NULL;
    *hint = line + strspn(line, " ");
    job->spank_job_env = hint;
    job->spank_job_env_size = **hint != '\0';
}

int main(void)
{
    char line[4096];

    slurm_init(NULL);
    while (fgets(line, sizeof(line), stdin)) {
        resource_allocation_response_msg_t *granted = NULL;
        job_desc_msg_t job;
        char gpus[32];
        char *hint;

        line[strcspn(line, "\n")] = '\0';
        describe(&job, line, gpus, &hint);
        if (slurm_allocate_resources(&job, &granted) == SLURM_SUCCESS && granted->node_list) {
            printf("%s", granted->node_list);
            for (uint32_t i = 0; i < granted->num_cpu_groups; i++)
                printf(" %ux%u", granted->cpu_count_reps[i], granted->cpus_per_node[i]);
            printf("\n");
        } else {
            printf("refused\n");
        }
        slurm_free_resource_allocation_response_msg(granted);
        fflush(stdout);
    }
    return 0;
}
