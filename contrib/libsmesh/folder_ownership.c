/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/folder_ownership.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/sanitize.h"
#include "contrib/libsmesh/rank_env.h"
#include "contrib/libsmesh/retry.h"

/* A deed that is not published yet. While its file exists, the previous owner prunes nothing. */
struct draft {
    struct path path;
    int fd;
};

int64_t ownership_new_token(void)
{
    uint64_t random = 0;

    return getentropy(&random, sizeof(random)) < 0 ? -1 : (int64_t)(random >> 2) + 1;
}

static int refuse_busy(const struct folder *folder, const char *holder, struct error *error)
{
    return FAIL_WITH(error, EBUSY, "%s is in use by %s: wait for it to end, or use another folder",
                     folder->shown, *holder ? holder : "another job");
}

/* Another rank or job is writing a deed right now. A retry will show which. */
static int fail_for_retry(const struct folder *folder, struct error *error)
{
    return FAIL_WITH(error, EAGAIN, "another process has begun to take %s, and has not finished",
                     folder->shown);
}

static bool is_of_this_run(const struct deed *deed)
{
    return rank_env()->run[0] && strcmp(deed->run, rank_env()->run) == 0;
}

static bool is_of_earlier_attempt(const struct deed *deed)
{
    return is_of_this_run(deed) && deed->attempt < (uint32_t)rank_env()->attempt;
}

int ownership_check_free(const struct boundary_list *list, const struct folder *folder,
                         struct error *error)
{
    const struct deed *deed = &list->deed;

    if (is_of_this_run(deed) && deed->attempt > (uint32_t)rank_env()->attempt)
        return refuse_busy(folder, "a later attempt of this mesh", error);

    int live = is_of_earlier_attempt(deed) ? 0 : boundary_list_is_locked(list, folder);

    if (live < 0)
        return error_errno(error, "cannot tell whether %s is in use", folder->shown);
    return live ? refuse_busy(folder, deed->holder, error) : 0;
}

/* Reads `list`, and fails unless we may take the folder. The caller clears it in either case. */
static int check_takeable(const struct ownership *ownership, struct boundary_list *list,
                          const struct folder *folder, struct error *error)
{
    if (boundary_list_read(list, folder, error) < 0)
        return -1;
    if (list->last_epoch == ownership->epoch)
        return fail_for_retry(folder, error);
    if (ownership_check_free(list, folder, error) < 0)
        return -1;
    if (list->last_epoch > ownership->epoch)
        return refuse_busy(folder, list->deed.holder, error);

    struct boundary newest = boundary_list_newest(list, NULL);

    if (!boundary_is_later(&newest, &ownership->newest) || is_of_earlier_attempt(&list->deed))
        return 0;
    return FAIL_WITH(error, EBUSY,
                     "%s has gained boundary %" PRId64 " from %s since this program read it: "
                     "run it again to go on from there, or use another folder",
                     folder->shown, newest.number,
                     *list->deed.holder ? list->deed.holder : "another job");
}

static void describe_holder(char *out, size_t size)
{
    const char *job = getenv("SLURM_JOB_ID");
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    if (job)
        snprintf(out, size, "job %s (process %d on %s)", SANITIZED(job, 24), getpid(), host);
    else
        snprintf(out, size, "process %d on %s", getpid(), host);
}

/* Lists the committed boundaries in the deed, except those that the restore skipped. */
static int inherit(struct deed *deed, const struct ownership *ownership,
                   const struct boundary_list *list, const struct folder *folder,
                   const struct boundary *restored)
{
    deed->inherited = calloc(list->count + 1, sizeof(struct boundary));
    if (!deed->inherited)
        return -1;
    for (size_t i = 0; i < list->count; i++) {
        const struct boundary_info *info = &list->boundaries[i];
        const struct boundary *boundary = &info->boundary;
        bool skipped = boundary_is_later(boundary, restored) &&
                       !boundary_is_later(boundary, &ownership->newest);

        if (info->status != BOUNDARY_COMMITTED)
            continue;
        if (skipped ? folder_set_aside(folder, boundary)
                    : boundary_list_mark_committed(folder, info))
            return -1;
        if (!skipped)
            deed->inherited[deed->inherited_count++] = *boundary;
    }
    /* The process that created the folder did not sync its parent directories. */
    return list->last_epoch == 0 ? folder_sync_parents(folder) : 0;
}

static int write_deed(int fd, const struct deed *deed)
{
    struct text bytes = {0};

    deed_encode(deed, &bytes);

    bool done =
        !bytes.failed && file_write_all(fd, bytes.data, bytes.length) == 0 && fdatasync(fd) == 0;

    KEEP_ERRNO(text_clear(&bytes));
    return done ? 0 : -1;
}

/* The lock lasts as long as the open file, and a mapping keeps the file open. Unlike a descriptor,
 * the mapping is not inherited by forked children, which may outlive the rank. On a file system
 * without locks, only the epoch separates writers. */
static void *hold_lock(int fd)
{
    void *mapping = MAP_FAILED;

    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    madvise(mapping, 1, MADV_DONTFORK);
    return mapping;
}

/* Fails with EEXIST if another process was first. Without hard links, an empty file reserves the
 * name. */
static int link_exclusive(const char *draft, const char *name)
{
    if (link(draft, name) == 0)
        return 0;
    if (!folder_is_unsupported(errno) && errno != EMLINK)
        return -1;

    int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return -1;
    close(fd);
    if (rename(draft, name) == 0)
        return 0;
    KEEP_ERRNO(unlink(name));
    return -1;
}

/* The deed is complete and locked before it becomes visible. */
static int publish(struct ownership *ownership, const struct draft *draft,
                   const struct boundary_list *list, const struct folder *folder,
                   const struct boundary *restored)
{
    struct path path = folder_path(folder, (struct entry){ENTRY_DEED, ownership->epoch, 0});
    struct deed deed = {
        .epoch = ownership->epoch,
        .token = ownership->token,
        .size = (uint32_t)rank_env()->size,
        .attempt = (uint32_t)rank_env()->attempt,
    };

    snprintf(deed.run, sizeof(deed.run), "%s", rank_env()->run);
    describe_holder(deed.holder, sizeof(deed.holder));
    ownership_release(ownership);
    ownership->lock = hold_lock(draft->fd);

    bool done = inherit(&deed, ownership, list, folder, restored) == 0 &&
                write_deed(draft->fd, &deed) == 0 &&
                link_exclusive(draft->path.text, path.text) == 0;

    deed_clear(&deed);
    if (!done)
        ownership_release(ownership);
    return done ? 0 : -1;
}

static int draft_and_publish(struct ownership *ownership, const struct folder *folder,
                             const struct boundary *restored, struct error *error)
{
    struct entry entry = {.kind = ENTRY_DRAFT, .epoch = ownership_new_token()};
    struct draft draft = {.path = folder_path(folder, entry), .fd = -1};
    struct boundary_list list;

    if (entry.epoch > 0)
        draft.fd = open(draft.path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft.fd < 0)
        return error_errno(error, "cannot write in %s", folder->shown);

    int result = check_takeable(ownership, &list, folder, error);

    if (result == 0 && publish(ownership, &draft, &list, folder, restored) < 0)
        result = errno == EEXIST ? fail_for_retry(folder, error)
                                 : error_errno(error, "cannot write in %s", folder->shown);

    boundary_list_clear(&list);
    file_close(draft.fd);
    KEEP_ERRNO(unlink(draft.path.text));
    return result;
}

/* Checks before it creates the draft, so as to write nothing in the folder of a running job. */
static int try_to_take(struct ownership *ownership, const struct folder *folder,
                       const struct boundary *restored, struct error *error)
{
    struct boundary_list list;
    int result = check_takeable(ownership, &list, folder, error);

    if (result == 0 && (result = draft_and_publish(ownership, folder, restored, error)) < 0 &&
        (errno == ENOSPC || errno == EDQUOT)) {
        /* Unfinished saves may be what fills the disk. */
        boundary_list_drop_unfinished(&list, folder);
        result = draft_and_publish(ownership, folder, restored, error);
    }
    boundary_list_clear(&list);
    return result;
}

/* Returns 1 if this rank wrote the deed, and 0 if the mesh had it already. */
static int obtain_deed(struct ownership *ownership, const struct folder *folder,
                       const struct boundary *restored, struct error *error)
{
    struct deed deed;

    if (boundary_list_read_deed(&deed, folder, ownership->epoch, error) == 0) {
        int result = deed.token == ownership->token ? 0 : refuse_busy(folder, deed.holder, error);

        deed_clear(&deed);
        return result;
    }
    if (errno == EBADMSG)
        return fail_for_retry(folder, error);
    return errno == ENOENT && try_to_take(ownership, folder, restored, error) == 0 ? 1 : -1;
}

/* Removes earlier deeds. Their ranks notice that, and stop saving. */
static int remove_earlier_deeds(const struct ownership *ownership, const struct folder *folder,
                                struct error *error)
{
    if (folder_sync(folder, NULL) < 0)
        return error_errno(error, "cannot write in %s", folder->shown);

    size_t count = 0;
    struct entry *entries = folder_list(folder, &count, error);
    int result = entries ? 0 : -1;

    for (size_t i = 0; i < count && result == 0; i++) {
        struct entry entry = entries[i];
        bool earlier = entry.kind == ENTRY_DEED && entry.epoch < ownership->epoch;

        if (entry.kind == ENTRY_DEED && entry.epoch > ownership->epoch)
            result = refuse_busy(folder, "", error);
        else if (earlier && folder_remove(folder, entry) < 0)
            result = error_errno(error, "cannot write in %s", folder->shown);
        else if (entry.kind == ENTRY_DRAFT || entry.kind == ENTRY_PROBE)
            folder_remove(folder, entry);
    }
    free(entries);
    return result;
}

int ownership_take(struct ownership *ownership, const struct folder *folder,
                   const struct boundary *restored, struct error *error)
{
    struct retry retry = {0};
    bool wrote = false;

    if (ownership->epoch >= EPOCH_MAX)
        return REFUSE(error, "a name in %s has the highest epoch there is: use another folder",
                      folder->shown);
    do {
        int result = obtain_deed(ownership, folder, restored, error);

        wrote |= result > 0;
        ownership->held = result >= 0 && remove_earlier_deeds(ownership, folder, error) == 0;
    } while (!ownership->held && retry_after_pause(&retry));
    if (ownership->held && wrote)
        boundary_list_clean_up(folder, ownership->token, restored);
    return ownership->held ? 0 : -1;
}

int ownership_check(const struct ownership *ownership, const struct folder *folder,
                    struct error *error)
{
    struct deed deed;

    if (boundary_list_read_deed(&deed, folder, ownership->epoch, error) < 0 && errno != ENOENT)
        return -1;

    bool held = deed.token == ownership->token;

    deed_clear(&deed);
    if (held)
        return 0;
    return FAIL_WITH(error, ESTALE,
                     "the folder was removed, or a later attempt or job has taken it over");
}

void ownership_release(struct ownership *ownership)
{
    if (ownership->lock)
        KEEP_ERRNO(munmap(ownership->lock, 1));
    ownership->lock = NULL;
}
