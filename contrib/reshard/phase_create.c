/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The fourth phase writes each shard as a draft in the work directory, syncs it, and renames it at
 * once, so that the next run can keep it if this one is interrupted. If the run changes an existing
 * set, the drafts wait for the commit instead, so that the old set stays complete. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "contrib/reshard/existing_files.h"
#include "contrib/reshard/pack.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/shard_xattr.h"
#include "contrib/reshard/thread_pool.h"

/* What the threads of a rank share. */
struct create_phase {
    struct context *ctx;
    unsigned threads;
    uint64_t first;
    bool drafts_wait;
    struct path results_path;
    int results;
};

/* The shard that a thread is writing. */
struct shard_writer {
    struct context *ctx;
    struct slice_reader *reader;
    struct shard shard;
    struct path path;
    struct path draft;
    struct shard_result result;
};

static int write_draft(struct shard_writer *writer, struct fault *fault)
{
    const struct spec *spec = writer->ctx->spec;
    struct sink sink = {open(writer->draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                        writer->path.text};

    if (sink.fd < 0)
        return fault_system(fault, "write", sink.path);

    int result =
        pack(writer->reader, &writer->shard.slice, spec->format, &sink, &writer->result, fault);

    if (result == 0)
        shard_xattr_write(sink.fd, spec, writer->shard.name, slice_reader_checksum(writer->reader),
                          writer->result.checksum);
    if (result == 0 && fsync(sink.fd) < 0)
        result = fault_system(fault, "write", sink.path);
    posix_fadvise(sink.fd, 0, 0, POSIX_FADV_DONTNEED); /* the pages that pack could not yet free */
    if (close(sink.fd) < 0 && result == 0)
        result = fault_system(fault, "write", sink.path);
    return result;
}

static int make_shard(struct shard_writer *writer, uint64_t number, bool waits, struct fault *fault)
{
    struct context *ctx = writer->ctx;
    struct path kept = shard_plan_kept(ctx, number);
    int is_kept = work_dir_has(kept.text, fault);

    if (is_kept < 0)
        return -1;
    context_count(ctx, is_kept ? "kept" : "written", 1);
    if (is_kept) {
        if (work_file_load(kept.text, &writer->result, sizeof(writer->result), fault) < 0)
            return -1;
        return progress_add(&ctx->progress, writer->shard.slice.size, fault);
    }
    slice_reader_count_progress(writer->reader, writer->shard.slice.size);
    if (write_draft(writer, fault) < 0)
        return -1;
    return waits ? 0 : work_dir_publish(writer->draft.text, writer->path.text, fault);
}

static int create_shard(const struct create_phase *phase, struct slice_reader *reader,
                        struct work_file *shards, uint64_t number, struct fault *fault)
{
    struct context *ctx = phase->ctx;
    struct shard_writer writer = {ctx, reader, .draft = shard_plan_draft(ctx, number)};
    off_t offset = (off_t)((number - phase->first) * sizeof(writer.result));

    if (work_file_read_at(shards, number, &writer.shard, sizeof(writer.shard), fault) < 0)
        return -1;
    writer.path = shard_plan_path(ctx->spec, writer.shard.name);
    if (make_shard(&writer, number, phase->drafts_wait, fault) < 0)
        return -1;
    context_count(ctx, "bytes", writer.result.size);
    errno = ENOSPC; /* what a short write means */
    if (pwrite(phase->results, &writer.result, sizeof(writer.result), offset) !=
        sizeof(writer.result))
        return fault_system(fault, "write", phase->results_path.text);
    return 0;
}

static int create_thread(struct thread_pool *pool, void *arg, struct fault *fault)
{
    const struct create_phase *phase = arg;
    struct slice_reader *reader = slice_reader_new(phase->ctx, phase->threads, fault);
    struct work_file *shards = context_open(phase->ctx, PLAN_SHARDS, fault);
    int result = reader && shards ? 0 : -1;

    for (uint64_t number; result == 0 && thread_pool_next(pool, &number);)
        result = create_shard(phase, reader, shards, number, fault);
    work_file_close(shards);
    slice_reader_free(reader);
    return result;
}

static int find_share(const struct context *ctx, struct share *share, struct fault *fault)
{
    struct work_file *shards = context_open(ctx, PLAN_SHARDS, fault);
    struct shard shard;
    int result = shards ? 0 : -1;

    while (result >= 0 && (result = work_file_read(shards, &shard, sizeof(shard), fault)) > 0)
        share->total += shard.slice.size;
    if (result == 0)
        result = work_file_seek(shards, 0, fault);
    while (result >= 0 && (result = work_file_read(shards, &shard, sizeof(shard), fault)) > 0)
        context_share(ctx, share, shard.slice.size);
    work_file_close(shards);
    return result;
}

int phase_create(struct context *ctx, struct fault *fault)
{
    struct create_phase phase = {ctx, .results_path =
                                          work_dir_path(&ctx->work, PLAN_RESULTS, ctx->rank)};
    uint64_t zip_size = ctx->spec->format == FORMAT_ZIP ? ctx->spec->shard_size : 0;
    struct share share = {0};
    int changes = existing_files_will_change(ctx, fault);

    if (changes < 0 || find_share(ctx, &share, fault) < 0)
        return -1;
    phase.drafts_wait = changes;
    phase.threads = rank_limits_divide(&ctx->limits, share.count, zip_size).threads;
    phase.first = share.first;
    phase.results = open(phase.results_path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (phase.results < 0)
        return fault_system(fault, "write", phase.results_path.text);
    context_count(ctx, "threads", phase.threads);
    context_count(ctx, "bytes", 0);
    context_count(ctx, "written", 0);
    context_count(ctx, "kept", 0);
    progress_start(&ctx->progress, "create", share.size);

    int result = thread_pool_run(ctx, &share, phase.threads, create_thread, &phase, fault);

    if (close(phase.results) < 0 && result == 0)
        result = fault_system(fault, "write", phase.results_path.text);
    return result;
}
