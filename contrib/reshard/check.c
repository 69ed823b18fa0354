/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The third phase checks each existing file that the output would replace, before anything is
 * written. A file with the right bytes is kept. Another may be replaced or removed only if reshard
 * has recorded its checksum, in the old manifest or the file's xattr. Any other file ends the
 * run. */
#include <fcntl.h>
#include <unistd.h>

#include "contrib/reshard/crew.h"
#include "contrib/reshard/existing.h"
#include "contrib/reshard/pack.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/seal.h"
#include "contrib/reshard/spool.h"

#define BLOCK ((size_t)256 * 1024)

/* What the threads of a rank share. */
struct checking {
    struct job *job;
    struct share share;
    unsigned threads;
};

/* One thread's readers, and the file that it is checking. */
struct checker {
    struct job *job;
    struct feed *feed;
    struct spool *shards;
    struct existing file;
    struct path path;
    struct result found;
    struct seal seal;
    bool has_seal;
};

static int hash_file(struct checker *checker, int fd, struct fault *fault)
{
    XXH3_state_t *hash = XXH3_createState();
    char block[BLOCK];
    ssize_t count = 0;
    int result = 0;

    if (!hash)
        return fault_system(fault, "read", checker->path.text);
    XXH3_128bits_reset(hash);
    checker->found.size = 0;
    while (result == 0 && (count = read(fd, block, sizeof(block))) > 0) {
        XXH3_128bits_update(hash, block, (size_t)count);
        checker->found.size += (uint64_t)count;
        result = meter_add(&checker->job->meter, (uint64_t)count, fault);
    }
    if (count < 0)
        result = fault_system(fault, "read", checker->path.text);
    checker->found.checksum = checksum_of(hash);
    XXH3_freeState(hash);
    return result;
}

static bool is_as_sealed(const struct checker *checker)
{
    return checker->has_seal && checksum_equal(&checker->seal.packed, &checker->found.checksum);
}

/* Whether the file already has the planned bytes: 1, 0 or -1. */
static int is_right(struct checker *checker, struct fault *fault)
{
    bool sealed = is_as_sealed(checker);
    enum format format = sealed ? FORMAT_TAR : checker->job->spec->format;
    struct shard shard;
    struct result due;

    if (spool_seek(checker->shards, checker->file.shard * sizeof(shard), fault) < 0 ||
        spool_need(checker->shards, &shard, sizeof(shard), fault) < 0 ||
        pack(checker->feed, &shard.slice, format, NULL, &due, fault) < 0)
        return -1;
    return checksum_equal(&due.checksum, sealed ? &checker->seal.plain : &checker->found.checksum);
}

static bool is_recorded(const struct checker *checker)
{
    return checker->has_seal || *checker->file.listed.text;
}

static int refuse(const struct checker *checker, struct fault *fault)
{
    return fault_input(
        fault, "%s %s, and %s: remove it or move it away, or choose another --output",
        SHOW(checker->path.text),
        checker->file.shard == EXISTING_UNPLANNED ? "would be read as one of the shards"
                                                  : "would be overwritten",
        is_recorded(checker) ? "has changed since reshard wrote it"
                             : "nothing shows that reshard wrote it for this output");
}

static int judge(struct checker *checker, int fd, struct fault *fault)
{
    const struct existing *file = &checker->file;
    struct job *job = checker->job;
    bool is_planned = file->shard != EXISTING_UNPLANNED;

    checker->has_seal = seal_read(fd, job->spec, file->name, &checker->seal);
    if (!is_planned && !is_recorded(checker))
        return refuse(checker, fault);
    if (hash_file(checker, fd, fault) < 0)
        return -1;

    int right = is_planned ? is_right(checker, fault) : 0;

    if (right < 0)
        return -1;
    if (!right && !is_as_sealed(checker) &&
        !checksum_equal(&file->listed, &checker->found.checksum))
        return refuse(checker, fault);
    if (!right)
        return existing_note_change(job, fault);
    /* The file's writer may not have synced it. */
    if (fsync(fd) < 0)
        return fault_system(fault, "sync", checker->path.text);
    return spool_save(plan_kept(job, file->shard).text, &checker->found, sizeof(checker->found),
                      fault);
}

static int check_file(struct checker *checker, struct spool *list, uint64_t number,
                      struct fault *fault)
{
    if (spool_seek(list, number * sizeof(checker->file), fault) < 0 ||
        spool_need(list, &checker->file, sizeof(checker->file), fault) < 0)
        return -1;
    checker->path = plan_path(checker->job->spec, checker->file.name);

    int fd = open(checker->path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return fault_system(fault, "read", checker->path.text);

    int result = judge(checker, fd, fault);

    close(fd);
    return result;
}

static int work(struct crew *crew, void *arg, struct fault *fault)
{
    const struct checking *checking = arg;
    struct job *job = checking->job;
    struct checker checker = {.job = job, .feed = feed_new(job, checking->threads, fault)};
    struct spool *list = spool_open(work_path(&job->work, EXISTING_LIST).text, fault);

    checker.shards = spool_open(work_path(&job->work, PLAN_SHARDS).text, fault);

    int result = checker.feed && checker.shards && list ? 0 : -1;

    for (uint64_t number; result == 0 && crew_next(crew, &number);)
        result = check_file(&checker, list, number, fault);
    spool_close(list);
    spool_close(checker.shards);
    feed_free(checker.feed);
    return result;
}

static int add_to_total(void *arg, const struct existing *file, struct fault *fault)
{
    struct checking *checking = arg;

    checking->share.total += file->size;
    return meter_add(&checking->job->meter, 0, fault);
}

static int offer(void *arg, const struct existing *file, struct fault *fault)
{
    struct checking *checking = arg;

    job_share(checking->job, &checking->share, file->size);
    return meter_add(&checking->job->meter, 0, fault);
}

int check_run(struct job *job, struct fault *fault)
{
    struct checking checking = {.job = job};
    const struct share *share = &checking.share;
    uint64_t zip_size = job->spec->format == FORMAT_ZIP ? job->spec->shard_size : 0;

    if (existing_visit(job, add_to_total, &checking, fault) < 0 ||
        existing_visit(job, offer, &checking, fault) < 0)
        return -1;
    job_count(job, "files", share->count);
    job_count(job, "bytes", share->size);
    if (share->count == 0)
        return 0;
    checking.threads = budget_allot(&job->budget, share->count, zip_size).threads;
    meter_start(&job->meter, "check", share->size);
    return crew_run(checking.threads, share->first, share->first + share->count, work, &checking,
                    &job->meter, fault);
}
