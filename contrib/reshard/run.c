/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/run.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/wire/field.h"
#include "contrib/libsmesh/smesh.h"
#include "contrib/reshard/commit.h"
#include "contrib/reshard/farewell.h"
#include "contrib/reshard/former.h"
#include "contrib/reshard/manifest.h"
#include "contrib/reshard/monitor.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/plan.h"

#define KEY_MAP_MAX ((uint64_t)2 * 1024 * 1024 * 1024)

struct run {
    const struct run_options *options;
    struct job job;
    struct monitor monitor;
    struct fault fault;
    bool deserted; /* whether the fault came from a barrier */
    bool together; /* whether all ranks have passed the last phase's barrier */
};

static int meet(struct run *run)
{
    if (meter_add(&run->job.meter, 0, &run->fault) < 0)
        return -1;
    run->deserted = smesh_barrier() < 0;
    return run->deserted ? error_set(&run->fault.error, "%s", smesh_error()) : 0;
}

static int load_keymap(struct job *job, struct fault *fault)
{
    const char *path = job->spec->key_map;
    uint64_t room = budget_table_room(&job->budget);
    bool is_tight = room / 2 < KEY_MAP_MAX;
    struct error error;
    char *text = file_read_text(path, is_tight ? room / 2 : KEY_MAP_MAX, &error);

    if (!text)
        return fault_input(fault, "%s%s", error.text,
                           errno == EFBIG && is_tight ? ": raise --memory" : "");
    if (!(job->keymap = keymap_parse(text, room, &error)))
        return fault_input(fault, "%s: %s", SHOW(path), error.text);
    job->budget.tables += keymap_memory(job->keymap);
    return 0;
}

/* Only rank 0 expands the user's inputs, so that all ranks work on the same list. */
static int prepare(struct run *run)
{
    struct job *job = &run->job;
    struct fault *fault = &run->fault;

    if (job->rank != 0)
        return meet(run) < 0 ? -1 : inputs_load(job, fault);
    if (inputs_find(job, fault) < 0 || (job->spec->key_map && load_keymap(job, fault) < 0) ||
        plan_foresee(job, fault) < 0 || work_make(&job->work, fault) < 0)
        return -1;

    int found = former_read(job->spec->manifest.text, job->spec, NULL, NULL, fault);

    if (found < 0 || inputs_save(job, fault) < 0)
        return -1;
    job->has_manifest = found;
    return meet(run);
}

static int run_phase(struct run *run, const char *name, int (*phase)(struct job *, struct fault *))
{
    struct job *job = &run->job;
    int64_t start = clock_steady();

    if (phase(job, &run->fault) < 0 || (job->rank != 0 && job_report(job, name, &run->fault) < 0) ||
        meet(run) < 0 || (job->rank == 0 && job_gather(job, name, &run->fault) < 0))
        return -1;
    json_object_set_new(job->counts, "seconds", field_from_seconds(clock_steady() - start));
    json_object_set_new(job->phases, name, job->counts);
    job->counts = json_object();
    return 0;
}

static int run_phases(struct run *run)
{
    if (prepare(run) < 0 || run_phase(run, "extract", extract_run) < 0 ||
        run_phase(run, "sort", sort_run) < 0 || run_phase(run, "check", check_run) < 0 ||
        (!run->job.spec->dry_run && run_phase(run, "create", create_run) < 0))
        return -1;
    run->together = true;
    return 0;
}

/* All ranks wait for the commit, since each may go on to a command that reads the shards. */
static int conclude(struct run *run)
{
    struct job *job = &run->job;

    if ((job->rank == 0 && !job->spec->dry_run && commit(job, &run->fault) < 0) || meet(run) < 0)
        return -1;
    smesh_progress("done");
    if (job->rank != 0)
        return 0;
    return (run->options->json ? manifest_print : manifest_summarize)(job, &run->fault);
}

/* Only the rank that creates the abort marker reports its error, since later errors follow from the
 * first. After a signal or a failed barrier the mesh is not aborted, so that it may restart. */
static int give_up(struct run *run)
{
    struct path mark = work_path(&run->job.work, MONITOR_ABORT_MARK);
    bool marked = work_mark(&mark) == 0;
    bool follows = run->monitor.told || (!marked && errno == EEXIST);
    int status = run->fault.bad_input ? EXIT_USAGE : EXIT_NO;

    if (run->monitor.signal || follows)
        return EXIT_NO;
    if (run->deserted)
        return marked ? call_fail(EXIT_NO, "%s", run->fault.error.text) : EXIT_NO;
    smesh_abort(status, run->fault.error.text);
    return status;
}

static void die_of(int signal)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, signal);
    raise(signal);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static int run_job(struct run *run)
{
    if (monitor_start(&run->monitor, &run->job, run->options->progress, &run->fault) < 0)
        return give_up(run);

    int result = run_phases(run);

    monitor_stop(&run->monitor);

    int status = result == 0 && conclude(run) == 0 ? EXIT_YES : give_up(run);

    farewell(&run->job, run->together);
    if (status != EXIT_YES && run->monitor.signal)
        die_of(run->monitor.signal);
    return status;
}

int run_reshard(const struct spec *spec, const struct run_options *options)
{
    struct run run = {
        .options = options,
        .job = {.spec = spec,
                .spec_path = options->spec_path,
                .rank = smesh_rank(),
                .size = smesh_size(),
                .attempt = smesh_attempt(),
                .started = clock_wall(),
                .mutex = PTHREAD_MUTEX_INITIALIZER},
    };

    if (budget_find(&run.job.budget, spec, &run.fault.error) < 0) {
        smesh_abort(EXIT_USAGE, run.fault.error.text);
        return EXIT_USAGE;
    }
    work_locate(&run.job.work, spec, run.job.size > 1 ? getenv("MESH_RUN") : NULL, run.job.attempt);
    run.job.counts = json_object();
    run.job.phases = json_object();

    int status = run_job(&run);

    job_clear(&run.job);
    return status;
}
