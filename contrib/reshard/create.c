/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The fourth phase writes each shard as a draft in the work directory, syncs it, and renames it at
 * once, so that the next run can keep it if this one is interrupted. If the run changes an existing
 * set, the drafts wait for the commit instead, so that the old set stays complete. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "contrib/reshard/crew.h"
#include "contrib/reshard/existing.h"
#include "contrib/reshard/pack.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/seal.h"
#include "contrib/reshard/spool.h"

/* What the threads of a rank share. */
struct creation {
    struct job *job;
    unsigned threads;
    uint64_t first;
    bool drafts_wait;
    struct path results_path;
    int results;
};

/* The shard that a thread is writing. */
struct task {
    struct job *job;
    struct feed *feed;
    struct shard shard;
    struct path path;
    struct path draft;
    struct result result;
};

static int write_draft(struct task *task, struct fault *fault)
{
    const struct spec *spec = task->job->spec;
    struct sink sink = {open(task->draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                        task->path.text};

    if (sink.fd < 0)
        return fault_system(fault, "write", sink.path);

    int result = pack(task->feed, &task->shard.slice, spec->format, &sink, &task->result, fault);

    if (result == 0)
        seal_write(sink.fd, spec, task->shard.name, feed_checksum(task->feed),
                   task->result.checksum);
    if (result == 0 && fsync(sink.fd) < 0)
        result = fault_system(fault, "write", sink.path);
    posix_fadvise(sink.fd, 0, 0, POSIX_FADV_DONTNEED); /* the pages that pack could not yet free */
    if (close(sink.fd) < 0 && result == 0)
        result = fault_system(fault, "write", sink.path);
    return result;
}

static int make_shard(struct task *task, uint64_t number, bool waits, struct fault *fault)
{
    struct job *job = task->job;
    struct path kept = plan_kept(job, number);
    int is_kept = work_has(&kept, fault);

    if (is_kept < 0)
        return -1;
    job_count(job, is_kept ? "kept" : "written", 1);
    if (is_kept) {
        if (spool_load(kept.text, &task->result, sizeof(task->result), fault) < 0)
            return -1;
        return meter_add(&job->meter, task->shard.slice.size, fault);
    }
    feed_meter(task->feed, task->shard.slice.size);
    if (write_draft(task, fault) < 0)
        return -1;
    return waits ? 0 : work_publish(&task->draft, &task->path, fault);
}

static int create_shard(const struct creation *creation, struct feed *feed, struct spool *shards,
                        uint64_t number, struct fault *fault)
{
    struct job *job = creation->job;
    struct task task = {job, feed, .draft = plan_draft(job, number)};
    off_t offset = (off_t)((number - creation->first) * sizeof(task.result));

    if (spool_seek(shards, number * sizeof(task.shard), fault) < 0 ||
        spool_need(shards, &task.shard, sizeof(task.shard), fault) < 0)
        return -1;
    task.path = plan_path(job->spec, task.shard.name);
    if (make_shard(&task, number, creation->drafts_wait, fault) < 0)
        return -1;
    job_count(job, "bytes", task.result.size);
    errno = ENOSPC; /* what a short write means */
    if (pwrite(creation->results, &task.result, sizeof(task.result), offset) != sizeof(task.result))
        return fault_system(fault, "write", creation->results_path.text);
    return 0;
}

static int work(struct crew *crew, void *arg, struct fault *fault)
{
    const struct creation *creation = arg;
    struct feed *feed = feed_new(creation->job, creation->threads, fault);
    struct spool *shards = spool_open(work_path(&creation->job->work, PLAN_SHARDS).text, fault);
    int result = feed && shards ? 0 : -1;

    for (uint64_t number; result == 0 && crew_next(crew, &number);)
        result = create_shard(creation, feed, shards, number, fault);
    spool_close(shards);
    feed_free(feed);
    return result;
}

static int find_share(const struct job *job, struct share *share, struct fault *fault)
{
    struct spool *shards = spool_open(work_path(&job->work, PLAN_SHARDS).text, fault);
    struct shard shard;
    int result = shards ? 0 : -1;

    while (result >= 0 && (result = spool_read(shards, &shard, sizeof(shard), fault)) > 0)
        share->total += shard.slice.size;
    if (result == 0)
        result = spool_seek(shards, 0, fault);
    while (result >= 0 && (result = spool_read(shards, &shard, sizeof(shard), fault)) > 0)
        job_share(job, share, shard.slice.size);
    spool_close(shards);
    return result;
}

int create_run(struct job *job, struct fault *fault)
{
    struct creation creation = {job,
                                .results_path = work_path(&job->work, PLAN_RESULTS, job->rank)};
    uint64_t zip_size = job->spec->format == FORMAT_ZIP ? job->spec->shard_size : 0;
    struct share share = {0};
    int changes = existing_will_change(job, fault);

    if (changes < 0 || find_share(job, &share, fault) < 0)
        return -1;
    creation.drafts_wait = changes;
    creation.threads = budget_allot(&job->budget, share.count, zip_size).threads;
    creation.first = share.first;
    creation.results = open(creation.results_path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (creation.results < 0)
        return fault_system(fault, "write", creation.results_path.text);
    job_count(job, "threads", creation.threads);
    job_count(job, "bytes", 0);
    job_count(job, "written", 0);
    job_count(job, "kept", 0);
    meter_start(&job->meter, "create", share.size);

    int result = crew_run(creation.threads, share.first, share.first + share.count, work, &creation,
                          &job->meter, fault);

    if (close(creation.results) < 0 && result == 0)
        result = fault_system(fault, "write", creation.results_path.text);
    return result;
}
