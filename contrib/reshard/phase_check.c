/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The third phase checks each existing file that the output would replace, before anything is
 * written. A file with the right bytes is kept. Another may be replaced or removed only if reshard
 * has recorded its checksum, in the old manifest or the file's xattr. Any other file ends the
 * run. */
#include <fcntl.h>
#include <unistd.h>

#include "contrib/reshard/existing_files.h"
#include "contrib/reshard/pack.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/shard_xattr.h"
#include "contrib/reshard/thread_pool.h"

#define BLOCK ((size_t)256 * 1024)

/* What the threads of a rank share. */
struct check_phase {
    struct context *ctx;
    struct share share;
    unsigned threads;
};

/* One thread's readers, and the file that it is checking. */
struct checker {
    struct context *ctx;
    struct slice_reader *reader;
    struct work_file *shards;
    struct existing_file file;
    struct path path;
    struct shard_result found;
    struct shard_xattr xattr;
    bool has_xattr;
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
        result = progress_add(&checker->ctx->progress, (uint64_t)count, fault);
    }
    if (count < 0)
        result = fault_system(fault, "read", checker->path.text);
    checker->found.checksum = checksum_of(hash);
    XXH3_freeState(hash);
    return result;
}

static bool matches_xattr(const struct checker *checker)
{
    return checker->has_xattr && checksum_equal(&checker->xattr.packed, &checker->found.checksum);
}

/* Whether the file already has the planned bytes: 1, 0 or -1. */
static int matches_plan(struct checker *checker, struct fault *fault)
{
    bool has_plain_checksum = matches_xattr(checker);
    enum format format = has_plain_checksum ? FORMAT_TAR : checker->ctx->spec->format;
    struct shard shard;
    struct shard_result planned;

    if (work_file_read_at(checker->shards, checker->file.shard, &shard, sizeof(shard), fault) < 0 ||
        pack(checker->reader, &shard.slice, format, NULL, &planned, fault) < 0)
        return -1;
    return checksum_equal(&planned.checksum,
                          has_plain_checksum ? &checker->xattr.plain : &checker->found.checksum);
}

static bool is_recorded(const struct checker *checker)
{
    return checker->has_xattr || *checker->file.listed.text;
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

static int check_open_file(struct checker *checker, int fd, struct fault *fault)
{
    const struct existing_file *file = &checker->file;
    struct context *ctx = checker->ctx;
    bool is_planned = file->shard != EXISTING_UNPLANNED;

    checker->has_xattr = shard_xattr_read(fd, ctx->spec, file->name, &checker->xattr);
    if (!is_planned && !is_recorded(checker))
        return refuse(checker, fault);
    if (hash_file(checker, fd, fault) < 0)
        return -1;

    int matches = is_planned ? matches_plan(checker, fault) : 0;

    if (matches < 0)
        return -1;
    if (!matches && !matches_xattr(checker) &&
        !checksum_equal(&file->listed, &checker->found.checksum))
        return refuse(checker, fault);
    if (!matches)
        return existing_files_note_change(ctx, fault);
    /* The file's writer may not have synced it. */
    if (fsync(fd) < 0)
        return fault_system(fault, "sync", checker->path.text);
    return work_file_save(shard_plan_kept(ctx, file->shard).text, &checker->found,
                          sizeof(checker->found), fault);
}

static int check_file(struct checker *checker, struct work_file *list, uint64_t number,
                      struct fault *fault)
{
    if (work_file_read_at(list, number, &checker->file, sizeof(checker->file), fault) < 0)
        return -1;
    checker->path = shard_plan_path(checker->ctx->spec, checker->file.name);

    int fd = open(checker->path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return fault_system(fault, "read", checker->path.text);

    int result = check_open_file(checker, fd, fault);

    close(fd);
    return result;
}

static int check_thread(struct thread_pool *pool, void *arg, struct fault *fault)
{
    const struct check_phase *phase = arg;
    struct context *ctx = phase->ctx;
    struct checker checker = {.ctx = ctx, .reader = slice_reader_new(ctx, phase->threads, fault)};
    struct work_file *list = context_open(ctx, EXISTING_LIST, fault);

    checker.shards = context_open(ctx, PLAN_SHARDS, fault);

    int result = checker.reader && checker.shards && list ? 0 : -1;

    for (uint64_t number; result == 0 && thread_pool_next(pool, &number);)
        result = check_file(&checker, list, number, fault);
    work_file_close(list);
    work_file_close(checker.shards);
    slice_reader_free(checker.reader);
    return result;
}

static int add_to_total(void *arg, const struct existing_file *file, struct fault *fault)
{
    struct check_phase *phase = arg;

    phase->share.total += file->size;
    return progress_add(&phase->ctx->progress, 0, fault);
}

static int add_to_share(void *arg, const struct existing_file *file, struct fault *fault)
{
    struct check_phase *phase = arg;

    context_share(phase->ctx, &phase->share, file->size);
    return progress_add(&phase->ctx->progress, 0, fault);
}

int phase_check(struct context *ctx, struct fault *fault)
{
    struct check_phase phase = {.ctx = ctx};
    const struct share *share = &phase.share;
    uint64_t zip_size = ctx->spec->format == FORMAT_ZIP ? ctx->spec->shard_size : 0;

    if (existing_files_visit(ctx, add_to_total, &phase, fault) < 0 ||
        existing_files_visit(ctx, add_to_share, &phase, fault) < 0)
        return -1;
    context_count(ctx, "files", share->count);
    context_count(ctx, "bytes", share->size);
    if (share->count == 0)
        return 0;
    phase.threads = rank_limits_divide(&ctx->limits, share->count, zip_size).threads;
    progress_start(&ctx->progress, "check", share->size);
    return thread_pool_run(ctx, share, phase.threads, check_thread, &phase, fault);
}
