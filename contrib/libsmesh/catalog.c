/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/catalog.h"

#include <stdlib.h>

int catalog_read_deed(struct deed *deed, const struct folder *folder, int64_t epoch,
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

static int judge(const struct folder *folder, const struct deed *deed, struct entry entry,
                 struct listing *listing)
{
    const struct boundary *inherited = find_inherited(deed, entry);
    int marked = inherited ? 1 : folder_is_marked(folder, entry);
    uint32_t *size = &listing->boundary.size;

    if (marked < 0)
        return -1;
    *listing = (struct listing){
        .boundary = {entry.epoch, entry.boundary, entry.epoch == deed->epoch ? deed->size : 0},
        .standing = STANDING_COMMITTED,
        .settled = marked,
        .finished = marked,
    };
    if (inherited)
        *size = inherited->size;
    if (listing->settled && *size > 0)
        return 0;

    int64_t parts = folder_count_parts(folder, entry, size);

    listing->finished |= parts > 0 && parts == *size;
    if (entry.epoch < deed->epoch)
        listing->standing = STANDING_FENCED;
    else if (parts == 0 || !listing->finished)
        listing->standing = STANDING_PARTIAL;
    return parts < 0 ? -1 : 0;
}

static int fill(struct catalog *catalog, const struct folder *folder, struct error *error)
{
    catalog->entries = folder_list(folder, &catalog->entry_count, error);
    if (!catalog->entries)
        return -1;
    for (size_t i = 0; i < catalog->entry_count; i++) {
        struct entry entry = catalog->entries[i];

        if (entry.kind == ENTRY_DEED)
            catalog->deed_epoch = entry.epoch;
        if (entry.kind != ENTRY_DRAFT && entry.kind != ENTRY_PROBE &&
            entry.epoch > catalog->last_epoch)
            catalog->last_epoch = entry.epoch;
    }
    if (catalog->deed_epoch > 0 &&
        catalog_read_deed(&catalog->deed, folder, catalog->deed_epoch, error) < 0 &&
        errno != EBADMSG)
        return -1;
    catalog->listings = calloc(catalog->entry_count + 1, sizeof(struct listing));
    if (!catalog->listings)
        return error_errno(error, "cannot list %s", folder->shown);
    for (size_t i = 0; i < catalog->entry_count; i++) {
        if (catalog->entries[i].kind == ENTRY_BOUNDARY &&
            judge(folder, &catalog->deed, catalog->entries[i],
                  &catalog->listings[catalog->count++]) < 0)
            return error_errno(error, "cannot list a boundary in %s", folder->shown);
    }
    return 0;
}

int catalog_read(struct catalog *catalog, const struct folder *folder, struct error *error)
{
    *catalog = (struct catalog){0};
    if (fill(catalog, folder, error) == 0)
        return 0;
    catalog_clear(catalog);
    return -1;
}

void catalog_clear(struct catalog *catalog)
{
    int saved = errno;

    deed_clear(&catalog->deed);
    free(catalog->listings);
    free(catalog->entries);
    *catalog = (struct catalog){0};
    errno = saved;
}

int catalog_check_current(const struct catalog *catalog, const struct folder *folder,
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
        same += found < catalog->count &&
                entries[i].epoch == catalog->listings[found].boundary.epoch &&
                entries[i].boundary == catalog->listings[found].boundary.number;
        found++;
    }
    free(entries);
    if (same == found && found == catalog->count)
        return 0;
    errno = EAGAIN;
    return error_set(error, "%s changes faster than it can be listed", folder->shown);
}

struct boundary catalog_before(const struct catalog *catalog, const struct boundary *limit)
{
    for (size_t i = catalog->count; i-- > 0;) {
        const struct listing *listing = &catalog->listings[i];

        if (listing->standing == STANDING_COMMITTED &&
            (!limit || boundary_is_later(limit, &listing->boundary)))
            return listing->boundary;
    }
    return (struct boundary){0};
}

/* Another rank's part becomes visible a moment before its directory entry is durable. */
int catalog_settle(const struct folder *folder, const struct listing *listing)
{
    struct entry entry = folder_entry_of(&listing->boundary);

    if (listing->settled)
        return 0;
    if (folder_sync(folder, &entry) < 0)
        return -1;
    folder_mark(folder, entry);
    return 0;
}

void catalog_drop_unfinished(const struct catalog *catalog, const struct folder *folder)
{
    for (size_t i = 0; i < catalog->count; i++) {
        if (!catalog->listings[i].finished)
            folder_remove(folder, folder_entry_of(&catalog->listings[i].boundary));
    }
}

/* A complete boundary of a fenced epoch is set aside and not removed, since its writer may have
 * been told that it is committed. It was completed after the deed was written, or was not visible
 * yet. */
static void clear_fenced(const struct folder *folder, const struct listing *listing)
{
    if (listing->finished)
        folder_set_aside(folder, &listing->boundary);
    else
        folder_remove(folder, folder_entry_of(&listing->boundary));
}

/* A boundary needs no growth file of a later epoch than its own. Future saves need the growth files
 * of the restored boundary, even if that boundary has been moved away. */
static void drop_unused_growth(const struct catalog *catalog, const struct folder *folder,
                               const struct boundary *restored)
{
    int64_t used = restored->epoch;

    for (size_t i = 0, j = 0; i < catalog->entry_count; i++) {
        struct entry entry = catalog->entries[i];
        bool kept = entry.kind == ENTRY_ASIDE ||
                    (entry.kind == ENTRY_BOUNDARY && catalog->listings[j++].finished);

        if (kept && entry.epoch > used && entry.epoch < catalog->deed.epoch)
            used = entry.epoch;
    }
    for (size_t i = 0; i < catalog->entry_count; i++) {
        struct entry entry = catalog->entries[i];

        if ((entry.kind == ENTRY_GROWTH || entry.kind == ENTRY_GROWTH_COPY) && entry.epoch > used &&
            entry.epoch < catalog->deed.epoch)
            folder_remove(folder, entry);
    }
}

void catalog_tidy(const struct folder *folder, int64_t token, const struct boundary *restored)
{
    struct catalog catalog;

    if (catalog_read(&catalog, folder, NULL) == 0 && catalog.deed.token == token) {
        for (size_t i = 0; i < catalog.count; i++) {
            if (catalog.listings[i].standing == STANDING_FENCED)
                clear_fenced(folder, &catalog.listings[i]);
        }
        drop_unused_growth(&catalog, folder, restored);
    }
    catalog_clear(&catalog);
}

/* Ranks save in order, so a partial boundary below a committed one stays partial. */
static void prune_boundaries(const struct folder *folder, const struct catalog *catalog, int keep)
{
    int kept = 0;

    for (size_t i = catalog->count; i-- > 0;) {
        const struct listing *listing = &catalog->listings[i];

        if (listing->standing == STANDING_COMMITTED && kept < keep)
            kept += catalog_settle(folder, listing) == 0;
        else if (listing->standing == STANDING_FENCED)
            clear_fenced(folder, listing);
        else if (kept > 0)
            folder_remove(folder, folder_entry_of(&listing->boundary));
    }
}

/* A mesh that takes over creates a draft deed, lists the boundaries that it inherits, and then
 * publishes the deed. If we find neither file after our own listing, its listing will include every
 * boundary that we saw committed. */
static bool is_contested(const struct folder *folder, int64_t epoch)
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

void catalog_prune(const struct folder *folder, int64_t token, int keep)
{
    struct catalog catalog;

    if (catalog_read(&catalog, folder, NULL) == 0 && catalog.deed.token == token &&
        !is_contested(folder, catalog.deed_epoch)) {
        for (size_t i = 0; i < catalog.entry_count; i++) {
            if (catalog.entries[i].kind == ENTRY_TRASH)
                folder_remove(folder, catalog.entries[i]);
        }
        prune_boundaries(folder, &catalog, keep);
    }
    catalog_clear(&catalog);
}
