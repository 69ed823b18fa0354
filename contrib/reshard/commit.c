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
#include "contrib/reshard/commit.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "contrib/reshard/existing.h"
#include "contrib/reshard/manifest.h"
#include "contrib/reshard/spool.h"

struct tally {
    struct job *job;
    uint64_t replaced;
    uint64_t removed;
};

/* Whether the check phase chose to keep the existing file: 1, 0 or -1. */
static int is_kept(const struct job *job, uint64_t shard, struct fault *fault)
{
    struct path kept = plan_kept(job, shard);

    return shard == EXISTING_UNPLANNED ? 0 : work_has(&kept, fault);
}

/* Fails if a file has changed since the check phase, which may be hours ago. */
static int confirm(void *arg, const struct existing *file, struct fault *fault)
{
    struct tally *tally = arg;
    struct path path = plan_path(tally->job->spec, file->name);
    int kept = is_kept(tally->job, file->shard, fault);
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
        tally->removed++;
    else if (!kept)
        tally->replaced++;
    return 0;
}

static int confirm_all(struct job *job, struct fault *fault)
{
    json_t *counts = json_object_get(job->phases, "create");
    struct tally tally = {.job = job};

    if (inputs_confirm(&job->inputs, fault) < 0 || existing_visit(job, confirm, &tally, fault) < 0)
        return -1;
    json_object_set_new(counts, "replaced", json_integer((json_int_t)tally.replaced));
    json_object_set_new(counts, "removed", json_integer((json_int_t)tally.removed));
    if (tally.replaced + tally.removed > 0)
        job_warn(job,
                 "of the shards of an earlier run, replacing %" PRIu64 " and removing %" PRIu64,
                 tally.replaced, tally.removed);
    return 0;
}

static int sync_folder(const char *path, struct fault *fault)
{
    return file_sync_folder(path) < 0 ? fault_system(fault, "sync", path) : 0;
}

static int sync_both(const struct job *job, struct fault *fault)
{
    if (sync_folder(spec_aside(job->spec, "").text, fault) < 0)
        return -1;
    return sync_folder(job->work.parent.text, fault);
}

/* If the hidden directory already has this name, its file belongs to the last complete set and must
 * stay. The file in the output then comes from a run that was interrupted in step 3. */
static int put_aside(const struct job *job, const char *name, struct fault *fault)
{
    struct path path = plan_path(job->spec, name);
    struct path aside = spec_aside(job->spec, name);
    int is_taken = work_has(&aside, fault);

    if (is_taken < 0)
        return -1;
    if ((is_taken ? unlink(path.text) : rename(path.text, aside.text)) < 0)
        return fault_system(fault, "replace", path.text);
    return 0;
}

static int put_shard_aside(void *job, const struct existing *file, struct fault *fault)
{
    int kept = is_kept(job, file->shard, fault);

    if (kept != 0)
        return kept < 0 ? -1 : 0;
    return put_aside(job, file->name, fault);
}

static int put_set_aside(struct job *job, struct fault *fault)
{
    struct path folder = spec_aside(job->spec, "");

    /* If a manifest exists, the directory is a leftover that a finished run failed to remove. */
    if (job->has_manifest)
        work_remove_folder(folder.text);
    if (mkdir(folder.text, 0777) < 0 && (errno != EEXIST || job->has_manifest))
        return fault_system(fault, "make the folder", folder.text);
    if (sync_folder(job->work.parent.text, fault) < 0)
        return -1;
    if (job->has_manifest && (put_aside(job, basename(job->spec->manifest.text), fault) < 0 ||
                              sync_both(job, fault) < 0))
        return -1;
    job->has_manifest = false;
    return existing_visit(job, put_shard_aside, job, fault) < 0 ? -1 : sync_both(job, fault);
}

static int name_drafts(const struct job *job, struct fault *fault)
{
    struct spool *shards = spool_open(work_path(&job->work, PLAN_SHARDS).text, fault);
    struct shard shard;
    int result = shards ? 0 : -1;

    for (uint64_t number = 0;
         result >= 0 && (result = spool_read(shards, &shard, sizeof(shard), fault)) > 0; number++) {
        struct path draft = plan_draft(job, number);
        struct path path = plan_path(job->spec, shard.name);

        if ((result = is_kept(job, number, fault)) == 0)
            result = work_publish(&draft, &path, fault);
    }
    spool_close(shards);
    return result;
}

static int name_manifest(const struct job *job, const struct path *draft, struct fault *fault)
{
    const struct path *path = &job->spec->manifest;

    if (work_sync_output(&job->work, fault) < 0)
        return -1;
    if (!job->has_manifest && work_publish(draft, path, fault) < 0)
        return -1;
    if (job->has_manifest && rename(draft->text, path->text) < 0)
        return fault_system(fault, "write", path->text);
    return sync_folder(job->work.parent.text, fault);
}

int commit(struct job *job, struct fault *fault)
{
    struct path draft = work_path(&job->work, "manifest");
    struct path aside = spec_aside(job->spec, "");
    int changes = existing_will_change(job, fault);

    if (changes < 0 || confirm_all(job, fault) < 0 || manifest_save(job, draft.text, fault) < 0)
        return -1;
    if (!changes && name_manifest(job, &draft, fault) < 0)
        return -1;
    if (changes && (put_set_aside(job, fault) < 0 || name_drafts(job, fault) < 0 ||
                    name_manifest(job, &draft, fault) < 0))
        return error_prefix(&fault->error, "run again to finish; what was replaced waits in %s",
                            SHOW(aside.text));
    work_remove_folder(aside.text);
    return 0;
}
