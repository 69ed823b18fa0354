/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/survey.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "contrib/libsmesh/agree.h"
#include "contrib/libsmesh/retry.h"
#include "contrib/libsmesh/self.h"

/* A job that saves often may prune every listed boundary before we check it. So a list with nothing
 * committed is trusted only if the folder did not change meanwhile. */
static int read_settled_catalog(struct catalog *catalog, const struct folder *folder,
                                struct error *error)
{
    struct retry retry = {0};
    int result;

    do {
        catalog_clear(catalog);
        result = catalog_read(catalog, folder, error);
        if (result == 0 && catalog_before(catalog, NULL).number == 0)
            result = catalog_check_current(catalog, folder, error);
    } while (result < 0 && retry_after_pause(&retry));
    return result;
}

int survey_share(struct boundary *boundary, struct error *error)
{
    int64_t size = boundary->size;

    if (agree_on_value(0, &boundary->epoch, error) < 0 ||
        agree_on_value(0, &boundary->number, error) < 0 || agree_on_value(0, &size, error) < 0)
        return -1;
    boundary->size = (uint32_t)size;
    return 0;
}

int survey_again(const struct folder *folder, struct claim *claim, struct catalog *catalog,
                 struct error *error)
{
    int result = self()->rank == 0 ? read_settled_catalog(catalog, folder, error) : 0;

    if (agree_on_result(result, error) < 0)
        return -1;

    /* An earlier attempt that has not saved yet may still take the epoch that it chose. */
    int64_t rise = 1 + (int64_t)self()->attempt;

    claim->epoch = catalog->last_epoch < EPOCH_MAX - rise ? catalog->last_epoch + rise : EPOCH_MAX;
    claim->newest = catalog_before(catalog, NULL);
    return agree_on_value(0, &claim->epoch, error) < 0 ? -1 : survey_share(&claim->newest, error);
}

static int open_folder(struct folder *folder, const char *path, struct claim *claim,
                       struct error *error)
{
    struct retry retry = {0};

    while (folder_open(folder, path, true, error) < 0) {
        if (errno == ENOENT || !retry_after_pause(&retry))
            return -1;
    }
    if (folder_is_boundary(folder))
        return REFUSE(error,
                      "%s is one boundary of a checkpoint: open the folder that it was saved in",
                      folder->shown);
    claim->token = claim_new_token();
    return claim->token < 0 ? error_errno(error, "cannot open a checkpoint") : 0;
}

static int look_for_probe(const struct folder *folder, const struct path *probe,
                          struct error *error)
{
    struct retry retry = {0};

    while (access(probe->text, F_OK) < 0) {
        if (errno == ENOENT)
            return REFUSE(error,
                          "%s is not the folder that rank 0 opened: give all ranks one folder, on "
                          "a file system that their nodes share",
                          folder->shown);
        if (!retry_after_pause(&retry))
            return error_errno(error, "cannot look in %s", folder->shown);
    }
    return 0;
}

/* Rank 0 creates an empty file, and the other ranks look for it. The test is void if rank 0 could
 * not create the file, as in a read-only folder, or if a job that took the folder has removed
 * it. */
static int check_shared(const struct folder *folder, int64_t token, struct error *error)
{
    struct path probe = folder_path(folder, (struct entry){.kind = ENTRY_PROBE, .epoch = token});
    bool first = self()->rank == 0;
    int fd = first ? open(probe.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    int64_t made = fd >= 0;

    if (fd >= 0)
        close(fd);
    if (agree_on_value(0, &made, error) < 0)
        return -1;
    if (!made)
        return 0;

    int result = agree_on_result(look_for_probe(folder, &probe, error), error);
    int saved = errno;

    made = first && (unlink(probe.text) == 0 || errno != ENOENT);
    if (agree_on_value(0, &made, error) < 0)
        return -1;
    errno = saved;
    return made ? result : 0;
}

/* The first save may be hours away, so warn now if it would fail. That is an error only if there is
 * nothing to restore either. */
static int foresee_saves(const struct folder *folder, const struct claim *claim,
                         const struct catalog *catalog, struct error *error)
{
    struct error why;

    if (access(folder->path, W_OK) < 0 && (errno == EACCES || errno == EROFS)) {
        if (claim->newest.number == 0)
            return error_errno(error, "cannot write in %s, which has no boundary to restore",
                               folder->shown);
        error_errno(&why, "cannot write in %s", folder->shown);
    } else if (claim_check_free(catalog, folder, &why) == 0 || errno != EBUSY) {
        return 0;
    }
    fprintf(stderr, "smesh: this program can restore, but a save would fail: %s\n", why.text);
    return 0;
}

int survey_open(struct folder *folder, const char *path, struct claim *claim, struct error *error)
{
    struct catalog catalog = {0};

    if (agree_on_result(open_folder(folder, path, claim, error), error) < 0 ||
        agree_on_value(0, &claim->token, error) < 0 ||
        (self()->size > 1 && check_shared(folder, claim->token, error) < 0))
        return -1;

    int result = survey_again(folder, claim, &catalog, error);

    if (result == 0)
        result = agree_on_result(
            self()->rank == 0 ? foresee_saves(folder, claim, &catalog, error) : 0, error);
    catalog_clear(&catalog);
    return result;
}
