/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/claim.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/sanitize.h"
#include "contrib/libsmesh/retry.h"
#include "contrib/libsmesh/self.h"

/* A deed that is not published yet. While its file exists, the previous owner prunes nothing. */
struct draft {
    struct path path;
    int fd;
};

static struct path deed_path(const struct folder *folder, int64_t epoch)
{
    return folder_path(folder, (struct entry){.kind = ENTRY_DEED, .epoch = epoch});
}

static bool is_unsupported(int number)
{
    return number == ENOSYS || number == ENOTSUP || number == EINVAL || number == EPERM;
}

int64_t claim_new_token(void)
{
    uint64_t random = 0;

    return getentropy(&random, sizeof(random)) < 0 ? -1 : (int64_t)(random >> 2) + 1;
}

int claim_is_live(const struct catalog *catalog, const struct folder *folder)
{
    if (catalog->deed_epoch == 0)
        return 0;

    struct path path = deed_path(folder, catalog->deed_epoch);
    FILE *file = folder_open_file(&path);
    struct flock lock = {.l_type = F_RDLCK};
    int result = file ? fcntl(fileno(file), F_OFD_GETLK, &lock) : -1;

    folder_close_file(file);
    if (result < 0)
        return errno == EBADMSG || errno == ENOLCK || is_unsupported(errno) ? 0 : -1;
    return lock.l_type != F_UNLCK;
}

static int refuse_busy(const struct folder *folder, const char *holder, struct error *error)
{
    errno = EBUSY;
    return error_set(error, "%s is in use by %s: wait for it to end, or use another folder",
                     folder->shown, *holder ? holder : "another job");
}

/* Another rank or job is writing a deed right now. A retry will show which. */
static int look_again(const struct folder *folder, struct error *error)
{
    errno = EAGAIN;
    return error_set(error, "another process has begun to take %s, and has not finished",
                     folder->shown);
}

static bool is_of_this_run(const struct deed *deed)
{
    return self()->run[0] && strcmp(deed->run, self()->run) == 0;
}

static bool is_of_earlier_attempt(const struct deed *deed)
{
    return is_of_this_run(deed) && deed->attempt < (uint32_t)self()->attempt;
}

int claim_check_free(const struct catalog *catalog, const struct folder *folder,
                     struct error *error)
{
    const struct deed *deed = &catalog->deed;

    if (is_of_this_run(deed) && deed->attempt > (uint32_t)self()->attempt)
        return refuse_busy(folder, "a later attempt of this mesh", error);

    int live = is_of_earlier_attempt(deed) ? 0 : claim_is_live(catalog, folder);

    if (live < 0)
        return error_errno(error, "cannot tell whether %s is in use", folder->shown);
    return live ? refuse_busy(folder, deed->holder, error) : 0;
}

/* Reads `list`, and fails unless we may take the folder. The caller clears it in either case. */
static int check_takeable(const struct claim *claim, struct catalog *catalog,
                          const struct folder *folder, struct error *error)
{
    if (catalog_read(catalog, folder, error) < 0)
        return -1;
    if (catalog->last_epoch == claim->epoch)
        return look_again(folder, error);
    if (claim_check_free(catalog, folder, error) < 0)
        return -1;
    if (catalog->last_epoch > claim->epoch)
        return refuse_busy(folder, catalog->deed.holder, error);

    struct boundary newest = catalog_before(catalog, NULL);

    if (!boundary_is_later(&newest, &claim->newest) || is_of_earlier_attempt(&catalog->deed))
        return 0;
    errno = EBUSY;
    return error_set(error,
                     "%s has gained boundary %" PRId64 " from %s since this program read it: "
                     "run it again to go on from there, or use another folder",
                     folder->shown, newest.number,
                     *catalog->deed.holder ? catalog->deed.holder : "another job");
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
static int inherit(struct deed *deed, const struct claim *claim, const struct catalog *catalog,
                   const struct folder *folder, const struct boundary *restored)
{
    deed->inherited = calloc(catalog->count + 1, sizeof(struct boundary));
    if (!deed->inherited)
        return -1;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct listing *listing = &catalog->listings[i];
        const struct boundary *boundary = &listing->boundary;
        bool passed_over =
            boundary_is_later(boundary, restored) && !boundary_is_later(boundary, &claim->newest);

        if (listing->standing != STANDING_COMMITTED)
            continue;
        if (passed_over ? folder_set_aside(folder, boundary) : catalog_settle(folder, listing))
            return -1;
        if (!passed_over)
            deed->inherited[deed->inherited_count++] = *boundary;
    }
    /* The process that created the folder did not sync its parent directories. */
    return catalog->last_epoch == 0 ? folder_sync_parents(folder) : 0;
}

static int write_deed(int fd, const struct deed *deed)
{
    struct text bytes = {0};

    deed_encode(deed, &bytes);

    bool done =
        !bytes.failed && file_write_all(fd, bytes.data, bytes.length) == 0 && fdatasync(fd) == 0;
    int saved = errno;

    text_clear(&bytes);
    errno = saved;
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
static int name_once(const char *draft, const char *name)
{
    if (link(draft, name) == 0)
        return 0;
    if (!is_unsupported(errno) && errno != EMLINK)
        return -1;

    int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return -1;
    close(fd);
    if (rename(draft, name) == 0)
        return 0;

    int saved = errno;

    unlink(name);
    errno = saved;
    return -1;
}

/* The deed is complete and locked before it becomes visible. */
static int publish(struct claim *claim, const struct draft *draft, const struct catalog *catalog,
                   const struct folder *folder, const struct boundary *restored)
{
    struct deed deed = {
        .epoch = claim->epoch,
        .token = claim->token,
        .size = (uint32_t)self()->size,
        .attempt = (uint32_t)self()->attempt,
    };

    snprintf(deed.run, sizeof(deed.run), "%s", self()->run);
    describe_holder(deed.holder, sizeof(deed.holder));
    claim_release(claim);
    claim->lock = hold_lock(draft->fd);

    bool done = inherit(&deed, claim, catalog, folder, restored) == 0 &&
                write_deed(draft->fd, &deed) == 0 &&
                name_once(draft->path.text, deed_path(folder, claim->epoch).text) == 0;
    int saved = errno;

    deed_clear(&deed);
    if (!done)
        claim_release(claim);
    errno = saved;
    return done ? 0 : -1;
}

static int draft_and_publish(struct claim *claim, const struct folder *folder,
                             const struct boundary *restored, struct error *error)
{
    struct entry entry = {.kind = ENTRY_DRAFT, .epoch = claim_new_token()};
    struct draft draft = {.path = folder_path(folder, entry), .fd = -1};
    struct catalog catalog;

    if (entry.epoch > 0)
        draft.fd = open(draft.path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft.fd < 0)
        return error_errno(error, "cannot write in %s", folder->shown);

    int result = check_takeable(claim, &catalog, folder, error);

    if (result == 0 && publish(claim, &draft, &catalog, folder, restored) < 0)
        result = errno == EEXIST ? look_again(folder, error)
                                 : error_errno(error, "cannot write in %s", folder->shown);

    int saved = errno;

    catalog_clear(&catalog);
    close(draft.fd);
    unlink(draft.path.text);
    errno = saved;
    return result;
}

/* Checks before it creates the draft, so as to write nothing in the folder of a running job. */
static int contend(struct claim *claim, const struct folder *folder,
                   const struct boundary *restored, struct error *error)
{
    struct catalog catalog;
    int result = check_takeable(claim, &catalog, folder, error);

    if (result == 0 && (result = draft_and_publish(claim, folder, restored, error)) < 0 &&
        (errno == ENOSPC || errno == EDQUOT)) {
        /* Unfinished saves may be what fills the disk. */
        catalog_drop_unfinished(&catalog, folder);
        result = draft_and_publish(claim, folder, restored, error);
    }
    catalog_clear(&catalog);
    return result;
}

/* Returns 1 if this rank wrote the deed, and 0 if the mesh had it already. */
static int obtain_deed(struct claim *claim, const struct folder *folder,
                       const struct boundary *restored, struct error *error)
{
    struct deed deed;

    if (catalog_read_deed(&deed, folder, claim->epoch, error) == 0) {
        int result = deed.token == claim->token ? 0 : refuse_busy(folder, deed.holder, error);

        deed_clear(&deed);
        return result;
    }
    if (errno == EBADMSG)
        return look_again(folder, error);
    return errno == ENOENT && contend(claim, folder, restored, error) == 0 ? 1 : -1;
}

/* Removes earlier deeds. Their ranks notice that, and stop saving. */
static int evict(const struct claim *claim, const struct folder *folder, struct error *error)
{
    if (folder_sync(folder, NULL) < 0)
        return error_errno(error, "cannot write in %s", folder->shown);

    size_t count = 0;
    struct entry *entries = folder_list(folder, &count, error);
    int result = entries ? 0 : -1;

    for (size_t i = 0; i < count && result == 0; i++) {
        struct entry entry = entries[i];
        bool earlier = entry.kind == ENTRY_DEED && entry.epoch < claim->epoch;

        if (entry.kind == ENTRY_DEED && entry.epoch > claim->epoch)
            result = refuse_busy(folder, "", error);
        else if (earlier && folder_remove(folder, entry) < 0)
            result = error_errno(error, "cannot write in %s", folder->shown);
        else if (entry.kind == ENTRY_DRAFT || entry.kind == ENTRY_PROBE)
            folder_remove(folder, entry);
    }
    free(entries);
    return result;
}

int claim_take(struct claim *claim, const struct folder *folder, const struct boundary *restored,
               struct error *error)
{
    struct retry retry = {0};
    bool wrote = false;

    if (claim->epoch >= EPOCH_MAX)
        return REFUSE(error, "a name in %s has the highest epoch there is: use another folder",
                      folder->shown);
    do {
        int result = obtain_deed(claim, folder, restored, error);

        wrote |= result > 0;
        claim->held = result >= 0 && evict(claim, folder, error) == 0;
    } while (!claim->held && retry_after_pause(&retry));
    if (claim->held && wrote)
        catalog_tidy(folder, claim->token, restored);
    return claim->held ? 0 : -1;
}

int claim_check(const struct claim *claim, const struct folder *folder, struct error *error)
{
    struct deed deed;

    if (catalog_read_deed(&deed, folder, claim->epoch, error) < 0 && errno != ENOENT)
        return -1;

    bool held = deed.token == claim->token;

    deed_clear(&deed);
    if (held)
        return 0;
    errno = ESTALE;
    return error_set(error, "the folder was removed, or a later attempt or job has taken it over");
}

void claim_release(struct claim *claim)
{
    int saved = errno;

    if (claim->lock)
        munmap(claim->lock, 1);
    claim->lock = NULL;
    errno = saved;
}
