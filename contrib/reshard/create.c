/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The third phase. A shard is written as a draft in the work folder, and then renamed.
 *
 * Where a shard exists already, its checksum says whether it can stay. For plain tar the right one
 * is found by reading. For a compressed shard that would mean compressing it again, so it carries a
 * seal in an extended attribute: the checksums of its plain tar and of itself. Without a seal the
 * result is the same, and only takes longer. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "contrib/reshard/crew.h"
#include "contrib/reshard/pack.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/spool.h"

#define SEAL_ATTRIBUTE "user.smesh.seal1"
#define BLOCK ((size_t)256 * 1024)

struct seal {
    struct checksum plain;
    struct checksum packed;
};

/* What the threads of a rank share. */
struct creation {
    struct job *job;
    unsigned threads;
    uint64_t first;
    struct path results_path;
    int results;
};

/* One shard in the making. */
struct task {
    struct job *job;
    struct feed *feed;
    struct shard shard;
    struct path path;
    struct path draft;
    bool exists;
    struct result old;
    struct result result;
};

static int hash_file(struct task *task, int fd, XXH3_state_t *hash, struct fault *fault)
{
    char block[BLOCK];
    ssize_t count;

    XXH3_128bits_reset(hash);
    while ((count = read(fd, block, sizeof(block))) > 0) {
        XXH3_128bits_update(hash, block, (size_t)count);
        task->old.size += (uint64_t)count;
        if (meter_add(&task->job->meter, 0, fault) < 0)
            return -1;
    }
    task->old.checksum = checksum_of(hash);
    return count < 0 ? fault_system(fault, "read", task->path.text) : 0;
}

static int measure_old(struct task *task, struct fault *fault)
{
    int fd = open(task->path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? 0 : fault_system(fault, "read", task->path.text);

    XXH3_state_t *hash = XXH3_createState();
    int result =
        hash ? hash_file(task, fd, hash, fault) : fault_system(fault, "read", task->path.text);

    task->exists = true;
    XXH3_freeState(hash);
    close(fd);
    return result;
}

static bool same(const struct checksum *a, const struct checksum *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Whether the shard that exists is known to be right, without writing it again: 1, 0 or -1. */
static int is_right(struct task *task, struct fault *fault)
{
    struct seal seal = {task->old.checksum, task->old.checksum};
    struct result plain;

    if (task->job->spec->format == FORMAT_TAR) {
        if (task->old.size != task->shard.slice.size + TAR_END_SIZE)
            return 0;
    } else if (getxattr(task->path.text, SEAL_ATTRIBUTE, &seal, sizeof(seal)) != sizeof(seal) ||
               !same(&seal.packed, &task->old.checksum)) {
        return 0;
    }
    if (pack(task->feed, &task->shard.slice, FORMAT_TAR, NULL, &plain, fault) < 0)
        return -1;
    return same(&plain.checksum, &seal.plain);
}

static int write_draft(struct task *task, struct fault *fault)
{
    const struct spec *spec = task->job->spec;
    struct sink sink = {open(task->draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                        task->path.text};

    if (sink.fd < 0)
        return fault_system(fault, "write", sink.path);

    int result = pack(task->feed, &task->shard.slice, spec->format, &sink, &task->result, fault);
    struct seal seal = {feed_checksum(task->feed), task->result.checksum};

    if (result == 0 && spec->format != FORMAT_TAR)
        fsetxattr(sink.fd, SEAL_ATTRIBUTE, &seal, sizeof(seal), 0);
    if (result == 0 && spec->sync && fdatasync(sink.fd) < 0)
        result = fault_system(fault, "write", sink.path);
    if (close(sink.fd) < 0 && result == 0)
        result = fault_system(fault, "write", sink.path);
    return result;
}

static int keep_old(struct task *task)
{
    task->result = task->old;
    job_count(task->job, "kept", 1);
    return 0;
}

static int publish(struct task *task, struct fault *fault)
{
    struct job *job = task->job;

    if (task->exists && same(&task->old.checksum, &task->result.checksum))
        return keep_old(task);
    if (task->exists) {
        job_warn(job, "replacing %s, whose checksum differs", SHOW(task->path.text));
        job_count(job, "replaced", 1);
    }
    /* An earlier run's manifest stops being true here. */
    unlink(job->spec->manifest.text);
    if (rename(task->draft.text, task->path.text) < 0)
        return fault_system(fault, "write", task->path.text);
    job_count(job, "written", 1);
    return 0;
}

static int make_shard(struct task *task, struct fault *fault)
{
    feed_meter(task->feed, task->shard.slice.size);
    if (measure_old(task, fault) < 0)
        return -1;

    int right = task->exists ? is_right(task, fault) : 0;

    if (right != 0)
        return right < 0 ? -1 : keep_old(task);

    int result = write_draft(task, fault) < 0 ? -1 : publish(task, fault);

    unlink(task->draft.text);
    return result;
}

static int create_shard(const struct creation *creation, struct feed *feed, struct spool *shards,
                        uint64_t number, struct fault *fault)
{
    struct job *job = creation->job;
    struct task task = {job, feed, .draft = work_path(&job->work, "draft.%" PRIu64, number)};
    off_t offset = (off_t)((number - creation->first) * sizeof(task.result));

    if (spool_seek(shards, number * sizeof(task.shard), fault) < 0 ||
        spool_need(shards, &task.shard, sizeof(task.shard), fault) < 0)
        return -1;
    task.path = plan_path(job->spec, task.shard.name);
    if (make_shard(&task, fault) < 0)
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

    if (find_share(job, &share, fault) < 0)
        return -1;
    creation.threads = budget_allot(&job->budget, share.count, zip_size).threads;
    creation.first = share.first;
    creation.results = open(creation.results_path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (creation.results < 0)
        return fault_system(fault, "write", creation.results_path.text);
    job_count(job, "threads", creation.threads);
    job_count(job, "bytes", 0);
    job_count(job, "written", 0);
    job_count(job, "replaced", 0);
    job_count(job, "kept", 0);
    meter_start(&job->meter, "create", share.size);

    int result = crew_run(creation.threads, share.first, share.first + share.count, work, &creation,
                          &job->meter, fault);

    if (close(creation.results) < 0 && result == 0)
        result = fault_system(fault, "write", creation.results_path.text);
    return result;
}
