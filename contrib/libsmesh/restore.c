/* SPDX-License-Identifier: MIT */
/* Restoring. Ranks try the claim's boundaries together, newest first. Each reads its part twice:
 * to check it, and into the program's memory once all ranks have found theirs whole. */
#include <inttypes.h>
#include <stdlib.h>

#include "contrib/libsmesh/agree.h"
#include "contrib/libsmesh/checkpoint.h"
#include "contrib/libsmesh/part.h"

static int check_room(const struct smesh_checkpoint *checkpoint, int64_t boundary,
                      struct error *error)
{
    struct byteplan_scope scope = {.boundary = boundary};
    struct byteplan plan;

    if (byteplan_make(&plan, checkpoint->memory.layout, scope, error) < 0)
        return -1;

    int result = memory_check(&checkpoint->memory, &plan, error);

    byteplan_clear(&plan);
    return result;
}

static int check_part(const struct smesh_checkpoint *checkpoint, const struct boundary *boundary,
                      struct part *part, struct error *error)
{
    const struct manifest *ours = &checkpoint->manifest;
    const struct manifest *saved = &part->manifest;

    if (part_open(part, &checkpoint->folder, boundary, ours->rank, error) < 0)
        return -1;
    if (saved->label_hash != ours->label_hash)
        return REFUSE(error, "its label was '%s', and is '%s' here", saved->label, ours->label);
    if (layout_compare(saved->layout, ours->layout, error) < 0)
        return error_prefix(error, "it has another layout");
    if (check_room(checkpoint, boundary->number, error) < 0)
        return -1;
    return part_read(part, NULL, error);
}

static int load_part(struct smesh_checkpoint *checkpoint, struct part *part, struct error *error)
{
    struct manifest *ours = &checkpoint->manifest;

    if (agree_on_result(part_read(part, &checkpoint->memory, error), error) < 0) {
        errno = ESTALE;
        return error_prefix(error, "the states are only partly filled");
    }
    free(ours->segments);
    ours->boundary = part->manifest.boundary;
    ours->segments = part->manifest.segments;
    ours->segment_count = part->manifest.segment_count;
    part->manifest.segments = NULL;
    return 0;
}

static int try_boundary(struct smesh_checkpoint *checkpoint, const struct boundary *boundary,
                        struct error *error)
{
    struct part part;

    if (boundary->size != checkpoint->claim.deed.size)
        return REFUSE(error,
                      "it was saved by a mesh of size %" PRIu32 ", and this one has size %" PRIu32,
                      boundary->size, checkpoint->claim.deed.size);

    int result = agree_on_result(check_part(checkpoint, boundary, &part, error), error);

    if (result == 0)
        result = load_part(checkpoint, &part, error);
    part_close(&part);
    return result;
}

/* The run goes on from the restored boundary, so all that came after it is another history. */
static int discard_later(const struct smesh_checkpoint *checkpoint, struct error *error)
{
    const struct boundary *restored = &checkpoint->manifest.boundary;
    size_t count = 0;
    struct entry *entries = folder_list(&checkpoint->folder, &count, error);
    int result = entries ? claim_check(&checkpoint->claim, &checkpoint->folder, error) : -1;

    /* From the end, so that boundaries go before the growth that they need. */
    for (size_t i = count; i-- > 0 && result == 0;) {
        struct entry entry = entries[i];
        bool later = entry.epoch > restored->epoch ||
                     (entry.epoch == restored->epoch && entry.boundary > restored->number);

        if (entry.kind >= ENTRY_GROWTH && later &&
            (folder_remove(&checkpoint->folder, entry) < 0 ||
             folder_sync(&checkpoint->folder, NULL) < 0))
            result = error_errno(error, "cannot tidy %s", checkpoint->folder.shown);
    }
    free(entries);
    return result;
}

static int find_and_load(struct smesh_checkpoint *checkpoint, struct error *error)
{
    const struct deed *deed = &checkpoint->claim.deed;
    const char *shown = checkpoint->folder.shown;

    for (size_t i = deed->inherited_count; i-- > 0;) {
        int64_t number = deed->inherited[i].number;

        if (try_boundary(checkpoint, &deed->inherited[i], error) == 0)
            return 0;
        if (errno == EINVAL)
            return error_set(error,
                             "boundary %" PRId64 " of %s does not fit: %s; run as before, or "
                             "use another folder",
                             number, shown, error->text);
        if (!part_is_damage(errno))
            return error_prefix(error, "cannot restore boundary %" PRId64 " of %s", number, shown);
        if (i == 0) {
            errno = EBADMSG;
            return error_set(error,
                             "every boundary of %s is damaged (%s): mend it from a backup, or "
                             "move the folder away to start afresh",
                             shown, error->text);
        }
        if (checkpoint->manifest.rank == 0)
            fprintf(stderr,
                    "smesh: boundary %" PRId64 " of %s is damaged (%s): all ranks fall back "
                    "to boundary %" PRId64 "\n",
                    number, shown, error->text, deed->inherited[i - 1].number);
    }
    return 0;
}

int restore_newest(struct smesh_checkpoint *checkpoint, struct error *error)
{
    struct error sentence;

    /* Apart from `error`, so that damage which was passed over leaves no trace in smesh_error. */
    if (find_and_load(checkpoint, &sentence) < 0)
        return error_set(error, "%s", sentence.text);
    return agree_on_result(checkpoint->manifest.rank == 0 ? discard_later(checkpoint, error) : 0,
                           error);
}
