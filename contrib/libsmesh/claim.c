/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/claim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/harmless.h"
#include "contrib/libsmesh/self.h"

static struct path deed_path(const struct folder *folder, int64_t epoch)
{
    return folder_path(folder, (struct entry){.kind = ENTRY_DEED, .epoch = epoch});
}

bool claim_is_live(const struct catalog *catalog, const struct folder *folder)
{
    struct path path = deed_path(folder, catalog->deed_epoch);
    FILE *file = folder_open_file(&path);
    struct flock lock = {.l_type = F_RDLCK};
    bool live = file && fcntl(fileno(file), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    folder_close_file(file);
    return live;
}

static int refuse_busy(const struct folder *folder, const char *holder, struct error *error)
{
    errno = EBUSY;
    return error_set(error, "%s is in use by %s: wait for it to end, or use another folder",
                     folder->shown, *holder ? holder : "another job");
}

static int check_free(const struct catalog *catalog, const struct folder *folder,
                      struct error *error)
{
    const struct deed *deed = &catalog->deed;
    bool ours = self()->run[0] && strcmp(deed->run, self()->run) == 0;

    if (ours && deed->attempt > (uint32_t)self()->attempt)
        return refuse_busy(folder, "a later attempt of this mesh", error);
    if (ours && deed->attempt < (uint32_t)self()->attempt)
        return 0;
    return claim_is_live(catalog, folder) ? refuse_busy(folder, deed->holder, error) : 0;
}

static void describe_holder(char *out, size_t size)
{
    const char *job = getenv("SLURM_JOB_ID");
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    if (job)
        snprintf(out, size, "job %s (process %d on %s)", HARMLESS(job, 24), getpid(), host);
    else
        snprintf(out, size, "process %d on %s", getpid(), host);
}

/* Fills in all but the token. */
static int draw_up(struct deed *deed, const struct catalog *catalog)
{
    deed->epoch = catalog->last_epoch + 1;
    deed->size = (uint32_t)self()->size;
    deed->attempt = (uint32_t)self()->attempt;
    deed->inherited = calloc(catalog->count + 1, sizeof(struct boundary));
    if (!deed->inherited)
        return -1;
    snprintf(deed->run, sizeof(deed->run), "%s", self()->run);
    describe_holder(deed->holder, sizeof(deed->holder));
    for (size_t i = 0; i < catalog->count; i++) {
        if (catalog->listings[i].standing == STANDING_COMMITTED)
            deed->inherited[deed->inherited_count++] = catalog->listings[i].boundary;
    }
    return 0;
}

/* The lock lasts as long as the open file, and a mapping keeps that open. Unlike a descriptor, it
 * is not handed to forked workers, which may outlive the rank. Where the file system has no locks,
 * the epoch alone keeps writers apart: the later job wins. */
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

static struct path draft_path(const struct claim *claim, const struct folder *folder)
{
    return folder_path(folder, (struct entry){.kind = ENTRY_DRAFT, .epoch = claim->deed.token});
}

/* Chooses the token, and returns an empty draft under it. */
static int open_draft(struct claim *claim, const struct folder *folder)
{
    uint64_t random = 0;

    if (getentropy(&random, sizeof(random)) < 0)
        return -1;
    claim->deed.token = (int64_t)(random >> 2) + 1;
    return open(draft_path(claim, folder).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* The deed appears whole and locked, and link lets only one of two rivals have the name. */
static int publish(struct claim *claim, int draft, const struct folder *folder)
{
    struct text bytes = {0};

    claim->lock = hold_lock(draft);
    deed_encode(&claim->deed, &bytes);

    bool done =
        !bytes.failed && file_write_all(draft, bytes.data, bytes.length) == 0 &&
        fdatasync(draft) == 0 &&
        link(draft_path(claim, folder).text, deed_path(folder, claim->deed.epoch).text) == 0;
    int saved = errno;

    text_clear(&bytes);
    errno = saved;
    return done ? folder_sync(folder, NULL) : -1;
}

/* Removes earlier deeds, which is how their ranks learn that they are fenced. */
static int evict(const struct claim *claim, const struct folder *folder, struct error *error)
{
    size_t count = 0;
    struct entry *entries = folder_list(folder, &count, error);
    int result = entries ? 0 : -1;

    for (size_t i = 0; i < count && result == 0; i++) {
        struct entry entry = entries[i];

        if (entry.kind == ENTRY_DEED && entry.epoch > claim->deed.epoch)
            result = refuse_busy(folder, "", error);
        else if (entry.kind == ENTRY_DRAFT ||
                 (entry.kind == ENTRY_DEED && entry.epoch < claim->deed.epoch))
            folder_remove(folder, entry);
    }
    free(entries);
    return result;
}

/* A disk that failed saves have filled would have no room for the deed. */
static void drop_unfinished(const struct catalog *catalog, const struct folder *folder)
{
    for (size_t i = 0; i < catalog->count; i++) {
        if (catalog->listings[i].standing != STANDING_COMMITTED)
            folder_remove(folder, folder_entry_of(&catalog->listings[i].boundary));
    }
}

/* Reads the catalog, and fails unless we may take the folder. Clear it in either case. */
static int survey(struct catalog *catalog, const struct folder *folder, struct error *error)
{
    if (catalog_read(catalog, folder, error) < 0)
        return errno == ENOENT ? refuse_busy(folder, "", error) : -1;
    return check_free(catalog, folder, error);
}

/* Returns the draft. While it is there, a holder that no lock has shown to us prunes nothing. */
static int announce(struct claim *claim, const struct folder *folder, struct error *error)
{
    struct catalog catalog;
    int draft = -1;

    if (survey(&catalog, folder, error) == 0) {
        draft = open_draft(claim, folder);
        if (draft < 0 && (errno == ENOSPC || errno == EDQUOT)) {
            drop_unfinished(&catalog, folder);
            draft = open_draft(claim, folder);
        }
        if (draft < 0)
            error_errno(error, "cannot write in %s", folder->shown);
    }
    catalog_clear(&catalog);
    return draft;
}

static int take(struct claim *claim, int draft, const struct catalog *catalog,
                const struct folder *folder, struct error *error)
{
    if (catalog->last_epoch + 1 >= EPOCH_MAX)
        return REFUSE(error, "a name in %s has the highest epoch there is: use another folder",
                      folder->shown);
    drop_unfinished(catalog, folder);
    if (draw_up(&claim->deed, catalog) == 0 && publish(claim, draft, folder) == 0)
        return evict(claim, folder, error);
    /* A rival has the name, or has won and swept our draft away. */
    if (errno == EEXIST || errno == ENOENT)
        return refuse_busy(folder, "", error);
    return error_errno(error, "cannot write in %s", folder->shown);
}

int claim_take(struct claim *claim, const struct folder *folder, struct error *error)
{
    *claim = (struct claim){0};

    int draft = announce(claim, folder, error);

    if (draft < 0)
        return -1;

    struct catalog catalog;
    int result =
        survey(&catalog, folder, error) < 0 ? -1 : take(claim, draft, &catalog, folder, error);
    int saved = errno;

    catalog_clear(&catalog);
    close(draft);
    unlink(draft_path(claim, folder).text);
    if (result < 0)
        claim_release(claim);
    errno = saved;
    return result;
}

int claim_join(struct claim *claim, const struct folder *folder, int64_t epoch, int64_t token,
               struct error *error)
{
    *claim = (struct claim){0};
    if (catalog_read_deed(&claim->deed, folder, epoch, error) < 0 && errno != ENOENT)
        return -1;
    if (claim->deed.token == token)
        return 0;
    claim_release(claim);
    return REFUSE(error,
                  "%s is not the folder that rank 0 opened: give all ranks one folder, on a "
                  "file system that their nodes share",
                  folder->shown);
}

int claim_check(const struct claim *claim, const struct folder *folder, struct error *error)
{
    struct deed deed;

    if (catalog_read_deed(&deed, folder, claim->deed.epoch, error) < 0 && errno != ENOENT)
        return -1;

    bool held = deed.token == claim->deed.token;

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
    deed_clear(&claim->deed);
    claim->lock = NULL;
    errno = saved;
}
