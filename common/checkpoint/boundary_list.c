/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/boundary_list.h"

#include <fcntl.h>
#include <stdlib.h>

int boundary_list_read_deed(struct deed *deed, const struct folder *folder, int64_t epoch,
                            struct error *error)
{
    struct path path = folder_path(folder, (struct entry){.kind = ENTRY_DEED, .epoch = epoch});
    FILE *file = folder_open_file(&path);
    size_t size = 0;

    *deed = (struct deed){0};
    if (!file)
        return error_errno(error, "cannot read %s/%s", folder->shown,
                           folder_relative(folder, &path));

    char *bytes = folder_read_envelope(file, &size, error);
    int result = bytes ? deed_decode(deed, bytes, size, error) : -1;

    free(bytes);
    folder_close_file(file);
    if (result < 0)
        return error_prefix(error, "%s/%s", folder->shown, folder_relative(folder, &path));
    return 0;
}

static const struct boundary *find_inherited(const struct deed *deed, struct entry entry)
{
    for (size_t i = 0; i < deed->inherited_count; i++) {
        if (deed->inherited[i].epoch == entry.epoch && deed->inherited[i].number == entry.boundary)
            return &deed->inherited[i];
    }
    return NULL;
}

static int classify(const struct folder *folder, const struct deed *deed, struct entry entry,
                    struct boundary_info *info)
{
    const struct boundary *inherited = find_inherited(deed, entry);
    int marked = inherited ? 1 : folder_is_marked(folder, entry);
    uint32_t *size = &info->boundary.size;

    if (marked < 0)
        return -1;
    *info = (struct boundary_info){
        .boundary = {entry.epoch, entry.boundary, entry.epoch == deed->epoch ? deed->size : 0},
        .status = BOUNDARY_COMMITTED,
        .recorded = marked,
        .complete = marked,
    };
    if (inherited)
        *size = inherited->size;
    if (info->recorded && *size > 0)
        return 0;

    int64_t parts = folder_count_parts(folder, entry, size);

    info->complete |= parts > 0 && parts == *size;
    if (entry.epoch < deed->epoch)
        info->status = BOUNDARY_FENCED;
    else if (parts == 0 || !info->complete)
        info->status = BOUNDARY_PARTIAL;
    return parts < 0 ? -1 : 0;
}

static int read_list(struct boundary_list *list, const struct folder *folder, struct error *error)
{
    list->entries = folder_list(folder, &list->entry_count, error);
    if (!list->entries)
        return -1;
    for (size_t i = 0; i < list->entry_count; i++) {
        struct entry entry = list->entries[i];

        if (entry.kind == ENTRY_DEED)
            list->deed_epoch = entry.epoch;
        if (entry.kind != ENTRY_DRAFT && entry.kind != ENTRY_PROBE &&
            entry.epoch > list->last_epoch)
            list->last_epoch = entry.epoch;
    }
    if (list->deed_epoch > 0 &&
        boundary_list_read_deed(&list->deed, folder, list->deed_epoch, error) < 0 &&
        errno != EBADMSG)
        return -1;
    list->boundaries = calloc(list->entry_count + 1, sizeof(struct boundary_info));
    if (!list->boundaries)
        return error_errno(error, "cannot list %s", folder->shown);
    for (size_t i = 0; i < list->entry_count; i++) {
        if (list->entries[i].kind == ENTRY_BOUNDARY &&
            classify(folder, &list->deed, list->entries[i], &list->boundaries[list->count++]) < 0)
            return error_errno(error, "cannot list a boundary in %s", folder->shown);
    }
    return 0;
}

int boundary_list_read(struct boundary_list *list, const struct folder *folder, struct error *error)
{
    *list = (struct boundary_list){0};
    if (read_list(list, folder, error) == 0)
        return 0;
    boundary_list_clear(list);
    return -1;
}

void boundary_list_clear(struct boundary_list *list)
{
    deed_clear(&list->deed);
    KEEP_ERRNO(free(list->boundaries));
    KEEP_ERRNO(free(list->entries));
    *list = (struct boundary_list){0};
}

int boundary_list_check_unchanged(const struct boundary_list *list, const struct folder *folder,
                                  struct error *error)
{
    size_t count = 0;
    struct entry *entries = folder_list(folder, &count, error);
    size_t same = 0;
    size_t found = 0;

    if (!entries)
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].kind != ENTRY_BOUNDARY)
            continue;
        same += found < list->count && entries[i].epoch == list->boundaries[found].boundary.epoch &&
                entries[i].boundary == list->boundaries[found].boundary.number;
        found++;
    }
    free(entries);
    if (same == found && found == list->count)
        return 0;
    return FAIL_WITH(error, EAGAIN, "%s changes faster than it can be listed", folder->shown);
}

int boundary_list_is_locked(const struct boundary_list *list, const struct folder *folder)
{
    if (list->deed_epoch == 0)
        return 0;

    struct path path = folder_path(folder, (struct entry){ENTRY_DEED, list->deed_epoch, 0});
    FILE *file = folder_open_file(&path);
    struct flock lock = {.l_type = F_RDLCK};
    int result = file ? fcntl(fileno(file), F_OFD_GETLK, &lock) : -1;

    folder_close_file(file);
    if (result < 0)
        return errno == EBADMSG || errno == ENOLCK || folder_is_unsupported(errno) ? 0 : -1;
    return lock.l_type != F_UNLCK;
}

struct boundary boundary_list_newest(const struct boundary_list *list, const struct boundary *limit)
{
    for (size_t i = list->count; i-- > 0;) {
        const struct boundary_info *info = &list->boundaries[i];

        if (info->status == BOUNDARY_COMMITTED &&
            (!limit || boundary_is_later(limit, &info->boundary)))
            return info->boundary;
    }
    return (struct boundary){0};
}

/* Another rank's part becomes visible a moment before its directory entry is durable. */
int boundary_list_mark_committed(const struct folder *folder, const struct boundary_info *info)
{
    struct entry entry = folder_entry_of(&info->boundary);

    if (info->recorded)
        return 0;
    if (folder_sync(folder, &entry) < 0)
        return -1;
    folder_mark(folder, entry);
    return 0;
}

void boundary_list_drop_unfinished(const struct boundary_list *list, const struct folder *folder)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!list->boundaries[i].complete)
            folder_remove(folder, folder_entry_of(&list->boundaries[i].boundary));
    }
}

/* A complete boundary of a fenced epoch is set aside and not removed, since its writer may have
 * been told that it is committed. It was completed after the deed was written, or was not visible
 * yet. */
static void clear_fenced(const struct folder *folder, const struct boundary_info *info)
{
    if (info->complete)
        folder_set_aside(folder, &info->boundary);
    else
        folder_remove(folder, folder_entry_of(&info->boundary));
}

/* A boundary needs no growth file of a later epoch than its own. Future saves need the growth files
 * of the restored boundary, even if that boundary has been moved away. */
static void drop_unused_growth(const struct boundary_list *list, const struct folder *folder,
                               const struct boundary *restored)
{
    int64_t used = restored->epoch;

    for (size_t i = 0, j = 0; i < list->entry_count; i++) {
        struct entry entry = list->entries[i];
        bool kept = entry.kind == ENTRY_ASIDE ||
                    (entry.kind == ENTRY_BOUNDARY && list->boundaries[j++].complete);

        if (kept && entry.epoch > used && entry.epoch < list->deed.epoch)
            used = entry.epoch;
    }
    for (size_t i = 0; i < list->entry_count; i++) {
        struct entry entry = list->entries[i];

        if ((entry.kind == ENTRY_GROWTH || entry.kind == ENTRY_GROWTH_COPY) && entry.epoch > used &&
            entry.epoch < list->deed.epoch)
            folder_remove(folder, entry);
    }
}

void boundary_list_clean_up(const struct folder *folder, int64_t token,
                            const struct boundary *restored)
{
    struct boundary_list list;

    if (boundary_list_read(&list, folder, NULL) == 0 && list.deed.token == token) {
        for (size_t i = 0; i < list.count; i++) {
            if (list.boundaries[i].status == BOUNDARY_FENCED)
                clear_fenced(folder, &list.boundaries[i]);
        }
        drop_unused_growth(&list, folder, restored);
    }
    boundary_list_clear(&list);
}

/* Ranks save in order, so a partial boundary below a committed one stays partial. */
static void prune_boundaries(const struct folder *folder, const struct boundary_list *list,
                             int keep)
{
    int kept = 0;

    for (size_t i = list->count; i-- > 0;) {
        const struct boundary_info *info = &list->boundaries[i];

        if (info->status == BOUNDARY_COMMITTED && kept < keep)
            kept += boundary_list_mark_committed(folder, info) == 0;
        else if (info->status == BOUNDARY_FENCED)
            clear_fenced(folder, info);
        else if (kept > 0)
            folder_remove(folder, folder_entry_of(&info->boundary));
    }
}

/* A mesh that takes over creates a draft deed, lists the boundaries that it inherits, and then
 * publishes the deed. If we find neither file after our own listing, its listing will include every
 * boundary that we saw committed. */
static bool is_being_taken_over(const struct folder *folder, int64_t epoch)
{
    size_t count = 0;
    struct entry *entries = folder_list(folder, &count, NULL);
    bool contested = !entries;

    for (size_t i = 0; !contested && i < count; i++)
        contested = entries[i].kind == ENTRY_DRAFT ||
                    (entries[i].kind == ENTRY_DEED && entries[i].epoch > epoch);
    free(entries);
    return contested;
}

void boundary_list_prune(const struct folder *folder, int64_t token, int keep)
{
    struct boundary_list list;

    if (boundary_list_read(&list, folder, NULL) == 0 && list.deed.token == token &&
        !is_being_taken_over(folder, list.deed_epoch)) {
        for (size_t i = 0; i < list.entry_count; i++) {
            if (list.entries[i].kind == ENTRY_TRASH)
                folder_remove(folder, list.entries[i]);
        }
        prune_boundaries(folder, &list, keep);
    }
    boundary_list_clear(&list);
}
