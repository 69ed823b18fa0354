/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/job.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/os/spawn.h"
#include "common/record/prune.h"
#include "common/record/record.h"
#include "plugin/controller/controller.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/step.h"
#include "tests/sim/events.h"
#include "tests/sim/kernel.h"

#define JOB_LABEL "4217"

DECLARE_REAL(file_replace);
DECLARE_REAL(record_append);

struct sim_job sim_job;

void sim_start_job(void)
{
    sim_job = (struct sim_job){
        .batch_host.name = "batch", .comment = strdup("the user's own"), .has_local_record = true};
    for (int n = 0; n < SIM_NODES; n++) {
        snprintf(sim_job.nodes[n].name, sizeof(sim_job.nodes[n].name), "n%d", n + 1);
        sim_job.nodes[n].clock_offset = sim_random(0, DAY);
    }
    sim_job.script = sim_spawn(&sim_job.batch_host, "script");
}

void sim_need_controller(void)
{
    struct sim_process *caller = sim_current;
    struct error error = {""};

    if (sim_job.controller && !sim_job.controller->dead)
        return;
    sim_current = sim_job.controller = sim_spawn(&sim_job.batch_host, "controller");
    sim_trace("starts");
    if (!controller_start(sim_event_base(), JOB_LABEL, sim_job.script->pid, &error))
        sim_fail("the controller cannot start: %s", error.text);
    sim_current = caller;
}

/* ---- The record ---- */

FAKE(int, file_replace, const char *path, const void *bytes, size_t count, bool durable,
     struct error *error)
{
    int result = REAL(file_replace)(path, bytes, count, false, error);

    if (result == 0 && sim_job.on_document && strncmp(strrchr(path, '/'), "/mesh-", 6) == 0)
        sim_job.on_document(bytes);
    return result;
}

FAKE(int, record_append, const struct record *record, const char *lines, struct error *error)
{
    int result = REAL(record_append)(record, lines, error);

    if (result == 0 && sim_job.on_events)
        sim_job.on_events(lines);
    return result;
}

/* The real local records belong to the real jobs of this machine. */
FAKE(int, record_create_local, struct record *record, const struct identity *identity,
     int64_t submitted, struct error *error)
{
    snprintf(record->folder.text, sizeof(record->folder.text), "%s/local",
             getenv("SMESH_STATE_DIR"));
    if (!sim_job.has_local_record)
        return error_set(error, "/dev/shm is full");
    mkdir(record->folder.text, 0700);
    return 0;
}

FAKE(void, prune_local_records, int64_t time)
{
}

/* The simulated batch host never loses power. */
FAKE(int, file_sync_directory, const char *path)
{
    return 0;
}

/* ---- Slurm ---- */

FAKE(const char *, conf_munge_socket, void)
{
    return "/nonexistent";
}

FAKE(bool, conf_site, struct site *site)
{
    site_init(site);
    site->keep = 0;
    return true;
}

FAKE(int, job_load, struct job *job, const char *name, struct error *error)
{
    *job = (struct job){
        .identity = {.cluster = SIM_CLUSTER, .job = SIM_JOB, .uid = getuid()},
        .label = JOB_LABEL,
        .phase = JOB_IS_RUNNING,
    };
    return 0;
}

FAKE(char *, job_read_comment, uint32_t job, struct error *error)
{
    return strdup(sim_job.comment);
}

FAKE(int, job_write_comment, uint32_t job, const char *comment, struct error *error)
{
    sim_trace("writes the Comment: %s", comment);
    free(sim_job.comment);
    sim_job.comment = strdup(comment);
    return 0;
}

FAKE(int, job_complete, uint32_t job, int exit_code, struct error *error)
{
    sim_job.exit_code = exit_code;
    return 0;
}

static bool stepd_is_alive(uint32_t step, int node)
{
    const struct sim_process *stepd =
        step < SIM_STEPS_MAX ? sim_job.steps[step].stepds[node] : NULL;

    return stepd && !stepd->dead;
}

FAKE(enum step_presence, step_probe, uint32_t job, uint32_t step, const char *node)
{
    for (int n = 0; n < SIM_NODES; n++) {
        const struct sim_host *host = &sim_job.nodes[n];

        if (strcmp(host->name, node) == 0 && !host->cut_off && !host->frozen)
            return stepd_is_alive(step, n) ? STEP_PRESENT : STEP_ABSENT;
    }
    return STEP_NO_ANSWER;
}

FAKE(json_t *, step_list_with_options, uint32_t job, const char *options)
{
    json_t *steps = json_array();

    for (uint32_t step = 0; step < sim_job.step_count; step++) {
        bool runs = false;

        for (int n = 0; n < SIM_NODES; n++)
            runs = runs || stepd_is_alive(step, n);
        if (runs && sim_job.steps[step].on_lease)
            json_array_append_new(steps, json_integer(step));
    }
    return steps;
}

FAKE(int, allocation_load, uint32_t job, struct offers *offers, struct error *error)
{
    offers_clear(offers);
    for (int n = 0; n < SIM_NODES; n++) {
        struct offer *offer = offers_add(offers, sim_job.nodes[n].name, NULL);

        offer->amounts[RESOURCE_CPU] = SIM_CPUS * AMOUNT_ONE;
        offer->amounts[RESOURCE_MEM] = 4000 * AMOUNT_ONE;
        offer_set_gpus(offer, SIM_GPUS * AMOUNT_ONE);
    }
    return 0;
}

FAKE(json_t *, allocation_busy_nodes, uint32_t job, struct error *error)
{
    json_t *nodes = json_object();

    for (uint32_t step = 0; step < sim_job.step_count; step++) {
        for (int n = 0; n < SIM_NODES; n++) {
            if (stepd_is_alive(step, n))
                json_object_set_new(nodes, sim_job.nodes[n].name, json_true());
        }
    }
    return nodes;
}

FAKE(enum shrinking, allocation_shrinking, void)
{
    return SHRINKING_UNKNOWN;
}

FAKE(int, job_cancel, uint32_t job, struct error *error)
{
    sim_exit(sim_job.script, SIGTERM);
    return 0;
}

/* There is no srun for the controller to run. */
FAKE(int, spawn_capture, char *const *argv, bool errors, int64_t timeout, size_t most,
     struct text *out)
{
    return -1;
}

FAKE(json_t *, step_shell_nodes, uint32_t job)
{
    return json_object();
}

FAKE(void, allocation_notify, uint32_t job, const char *line)
{
}
