/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The commit. No system call renames many files at once, so a set of shards is replaced in steps,
 * each synced before the next:
 *
 *   1. The old manifest moves to a hidden directory, so that no wrong manifest is ever visible.
 *   2. The old shards that are not kept follow it.
 *   3. The drafts are renamed to shards.
 *   4. The new manifest is renamed into place.
 *
 * Only then is the hidden directory removed. Wherever a run is interrupted, one of the two sets
 * still has all of its files. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "contrib/reshard/existing_files.h"
#include "contrib/reshard/manifest.h"
#include "contrib/reshard/phases.h"

struct changes {
    struct context *ctx;
    uint64_t replaced;
    uint64_t removed;
};

/* Whether the check phase chose to keep the existing file: 1, 0 or -1. */
static int is_kept(const struct context *ctx, uint64_t shard, struct fault *fault)
{
    return shard == EXISTING_UNPLANNED ? 0 : work_dir_has(shard_plan_kept(ctx, shard).text, fault);
}

/* Fails if a file has changed since the check phase, which may be hours ago. */
static int check_unchanged(void *arg, const struct existing_file *file, struct fault *fault)
{
    struct changes *changes = arg;
    struct path path = shard_plan_path(changes->ctx->spec, file->name);
    int kept = is_kept(changes->ctx, file->shard, fault);
    struct stat status;

    if (kept < 0)
        return -1;
    if (lstat(path.text, &status) < 0)
        return fault_system(fault, "read", path.text);
    if ((uint64_t)status.st_size != file->size || status.st_mtim.tv_sec != file->changed.tv_sec ||
        status.st_mtim.tv_nsec != file->changed.tv_nsec)
        return fault_input(fault,
                           "%s has changed during the run: run again once nothing writes to it",
                           SHOW(path.text));
    if (file->shard == EXISTING_UNPLANNED)
        changes->removed++;
    else if (!kept)
        changes->replaced++;
    return 0;
}

static int check_all_unchanged(struct context *ctx, struct fault *fault)
{
    json_t *counts = json_object_get(ctx->phases, "create");
    struct changes changes = {.ctx = ctx};

    if (inputs_check_unchanged(&ctx->inputs, fault) < 0 ||
        existing_files_visit(ctx, check_unchanged, &changes, fault) < 0)
        return -1;
    json_object_set_new(counts, "replaced", json_integer((json_int_t)changes.replaced));
    json_object_set_new(counts, "removed", json_integer((json_int_t)changes.removed));
    if (changes.replaced + changes.removed > 0)
        context_warn(ctx,
                     "of the shards of an earlier run, replacing %" PRIu64 " and removing %" PRIu64,
                     changes.replaced, changes.removed);
    return 0;
}

static int sync_dir(const char *path, struct fault *fault)
{
    return file_sync_directory(path) < 0 ? fault_system(fault, "sync", path) : 0;
}

static int sync_both(const struct context *ctx, struct fault *fault)
{
    if (sync_dir(spec_aside(ctx->spec, "").text, fault) < 0)
        return -1;
    return sync_dir(ctx->work.parent.text, fault);
}

/* If the hidden directory already has this name, its file belongs to the last complete set and must
 * stay. The file in the output then comes from a run that was interrupted in step 3. */
static int put_aside(const struct context *ctx, const char *name, struct fault *fault)
{
    struct path path = shard_plan_path(ctx->spec, name);
    struct path aside = spec_aside(ctx->spec, name);
    int is_taken = work_dir_has(aside.text, fault);

    if (is_taken < 0)
        return -1;
    if ((is_taken ? unlink(path.text) : rename(path.text, aside.text)) < 0)
        return fault_system(fault, "replace", path.text);
    return 0;
}

static int put_shard_aside(void *ctx, const struct existing_file *file, struct fault *fault)
{
    int kept = is_kept(ctx, file->shard, fault);

    if (kept != 0)
        return kept < 0 ? -1 : 0;
    return put_aside(ctx, file->name, fault);
}

static int put_set_aside(struct context *ctx, struct fault *fault)
{
    struct path dir = spec_aside(ctx->spec, "");

    /* If a manifest exists, the directory is a leftover that a finished run failed to remove. */
    if (ctx->has_manifest)
        work_dir_remove(dir.text);
    if (mkdir(dir.text, 0777) < 0 && (errno != EEXIST || ctx->has_manifest))
        return fault_system(fault, "make the folder", dir.text);
    if (sync_dir(ctx->work.parent.text, fault) < 0)
        return -1;
    if (ctx->has_manifest && (put_aside(ctx, basename(ctx->spec->manifest.text), fault) < 0 ||
                              sync_both(ctx, fault) < 0))
        return -1;
    ctx->has_manifest = false;
    return existing_files_visit(ctx, put_shard_aside, ctx, fault) < 0 ? -1 : sync_both(ctx, fault);
}

static int publish_drafts(const struct context *ctx, struct fault *fault)
{
    struct work_file *shards = context_open(ctx, PLAN_SHARDS, fault);
    struct shard shard;
    int result = shards ? 0 : -1;

    for (uint64_t number = 0;
         result >= 0 && (result = work_file_read(shards, &shard, sizeof(shard), fault)) > 0;
         number++) {
        if ((result = is_kept(ctx, number, fault)) == 0)
            result = work_dir_publish(shard_plan_draft(ctx, number).text,
                                      shard_plan_path(ctx->spec, shard.name).text, fault);
    }
    work_file_close(shards);
    return result;
}

static int publish_manifest(const struct context *ctx, const char *draft, struct fault *fault)
{
    const char *path = ctx->spec->manifest.text;

    if (work_dir_sync_output(&ctx->work, fault) < 0)
        return -1;
    if (!ctx->has_manifest && work_dir_publish(draft, path, fault) < 0)
        return -1;
    if (ctx->has_manifest && rename(draft, path) < 0)
        return fault_system(fault, "write", path);
    return sync_dir(ctx->work.parent.text, fault);
}

int phase_commit(struct context *ctx, struct fault *fault)
{
    struct path draft = work_dir_path(&ctx->work, "manifest");
    struct path aside = spec_aside(ctx->spec, "");
    int changes = existing_files_will_change(ctx, fault);

    if (changes < 0 || check_all_unchanged(ctx, fault) < 0 ||
        manifest_save(ctx, draft.text, fault) < 0)
        return -1;
    if (!changes && publish_manifest(ctx, draft.text, fault) < 0)
        return -1;
    if (changes && (put_set_aside(ctx, fault) < 0 || publish_drafts(ctx, fault) < 0 ||
                    publish_manifest(ctx, draft.text, fault) < 0))
        return error_prefix(&fault->error, "run again to finish; what was replaced waits in %s",
                            SHOW(aside.text));
    work_dir_remove(aside.text);
    return 0;
}
