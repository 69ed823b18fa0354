/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/shared_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/os/file.h"
#include "contrib/libsmesh/broadcast.h"
#include "contrib/libsmesh/rank_env.h"
#include "contrib/libsmesh/retry.h"

/* A job that saves often may prune every listed boundary before we check it. So a list with nothing
 * committed is trusted only if the folder did not change meanwhile. */
static int read_stable_list(struct boundary_list *list, const struct folder *folder,
                            struct error *error)
{
    struct retry retry = {0};
    int result;

    do {
        boundary_list_clear(list);
        result = boundary_list_read(list, folder, error);
        if (result == 0 && boundary_list_newest(list, NULL).number == 0)
            result = boundary_list_check_unchanged(list, folder, error);
    } while (result < 0 && retry_after_pause(&retry));
    return result;
}

int shared_folder_scan(const struct folder *folder, struct ownership *ownership,
                       struct boundary_list *list, struct error *error)
{
    int result = rank_env()->rank == 0 ? read_stable_list(list, folder, error) : 0;

    if (broadcast_result(result, error) < 0)
        return -1;

    /* An earlier attempt that has not saved yet may still take the epoch that it chose. */
    int64_t rise = 1 + (int64_t)rank_env()->attempt;

    ownership->epoch = list->last_epoch < EPOCH_MAX - rise ? list->last_epoch + rise : EPOCH_MAX;
    ownership->newest = boundary_list_newest(list, NULL);
    return broadcast_value(0, &ownership->epoch, error) < 0
               ? -1
               : broadcast_boundary(&ownership->newest, error);
}

static int open_folder(struct folder *folder, const char *path, struct ownership *ownership,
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
    ownership->token = ownership_new_token();
    return ownership->token < 0 ? error_errno(error, "cannot open a checkpoint") : 0;
}

static int find_probe(const struct folder *folder, const struct path *probe, struct error *error)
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
    bool first = rank_env()->rank == 0;
    int fd = first ? open(probe.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    int64_t made = fd >= 0;

    file_close(fd);
    if (broadcast_value(0, &made, error) < 0)
        return -1;
    if (!made)
        return 0;

    int result = broadcast_result(find_probe(folder, &probe, error), error);
    int saved = errno;

    made = first && (unlink(probe.text) == 0 || errno != ENOENT);
    if (broadcast_value(0, &made, error) < 0)
        return -1;
    errno = saved;
    return made ? result : 0;
}

/* The first save may be hours away, so warn now if it would fail. That is an error only if there is
 * nothing to restore either. */
static int warn_if_save_would_fail(const struct folder *folder, const struct ownership *ownership,
                                   const struct boundary_list *list, struct error *error)
{
    struct error why;

    if (access(folder->path, W_OK) < 0 && (errno == EACCES || errno == EROFS)) {
        if (ownership->newest.number == 0)
            return error_errno(error, "cannot write in %s, which has no boundary to restore",
                               folder->shown);
        error_errno(&why, "cannot write in %s", folder->shown);
    } else if (ownership_check_free(list, folder, &why) == 0 || errno != EBUSY) {
        return 0;
    }
    fprintf(stderr, "smesh: this program can restore, but a save would fail: %s\n", why.text);
    return 0;
}

int shared_folder_open(struct folder *folder, const char *path, struct ownership *ownership,
                       struct error *error)
{
    struct boundary_list list = {0};

    if (broadcast_result(open_folder(folder, path, ownership, error), error) < 0 ||
        broadcast_value(0, &ownership->token, error) < 0 ||
        (rank_env()->size > 1 && check_shared(folder, ownership->token, error) < 0))
        return -1;

    int result = shared_folder_scan(folder, ownership, &list, error);

    if (result == 0)
        result = broadcast_result(
            rank_env()->rank == 0 ? warn_if_save_would_fail(folder, ownership, &list, error) : 0,
            error);
    boundary_list_clear(&list);
    return result;
}
