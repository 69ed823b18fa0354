/* SPDX-License-Identifier: MIT */
/* Restoring, which changes nothing in the folder. The ranks try its boundaries together, newest
 * first. Each rank reads its part twice: once to verify it, and into the program's memory once all
 * ranks have verified theirs. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/checkpoint/part_file.h"
#include "contrib/libsmesh/broadcast.h"
#include "contrib/libsmesh/checkpoint.h"
#include "contrib/libsmesh/retry.h"
#include "contrib/libsmesh/shared_folder.h"
#include "contrib/libsmesh/smesh.h"

/* How often a restore may switch to a newer boundary because a running job has pruned its own. */
#define SWITCHES_MAX 100

/* The same on all ranks, except for the list. */
struct search {
    struct boundary_list list; /* on rank 0 */
    struct boundary boundary;
    struct retry retry;
    int switches;
    bool touched; /* whether the program's memory has been written */
};

enum outcome {
    OUTCOME_RESTORED,
    OUTCOME_FAILED,
    OUTCOME_AGAIN,
    OUTCOME_OVERTAKEN, /* the folder has a newer boundary by now */
    OUTCOME_UNLISTABLE,
};

static int check_part(const struct smesh_checkpoint *checkpoint, const struct boundary *boundary,
                      struct part_file *part, struct error *error)
{
    const struct part_header *ours = &checkpoint->header;
    const struct part_header *saved = &part->header;
    struct byteplan_scope scope = {.boundary = boundary->number};

    if (boundary->size != (uint32_t)smesh_size())
        return REFUSE(error, "it was saved by a mesh of size %" PRIu32 ", and this one has size %d",
                      boundary->size, smesh_size());
    if (part_file_open(part, &checkpoint->folder, boundary, ours->rank, error) < 0)
        return -1;
    if (saved->label_hash != ours->label_hash)
        return REFUSE(error, "its label was '%s', and is '%s' here", saved->label, ours->label);
    if (state_list_compare(saved->state_list, ours->state_list, error) < 0)
        return error_prefix(error, "it has another layout");
    if (buffer_map_check(&checkpoint->buffers, scope, NULL, error) < 0)
        return -1;
    return part_file_read(part, NULL, error);
}

static int load_part(struct smesh_checkpoint *checkpoint, struct part_file *part,
                     struct error *error)
{
    struct part_header *ours = &checkpoint->header;

    if (broadcast_result(part_file_read(part, &checkpoint->buffers, error), error) < 0)
        return -1;
    if (*part->copy_error.text)
        fprintf(stderr, "smesh: %s/%s; its other copy is whole, and the next save mends it\n",
                checkpoint->folder.shown, part->copy_error.text);
    checkpoint->writer.must_repair = part->lacks_copy;
    free(ours->segments);
    ours->boundary = part->header.boundary;
    ours->segments = part->header.segments;
    ours->segment_count = part->header.segment_count;
    part->header.segments = NULL;
    return 0;
}

/* Data counts as corrupt only after a second read has found it corrupt too. */
static bool is_worth_retrying(struct search *search, bool *seen_corrupt)
{
    if (errno != EBADMSG)
        return retry_after_pause(&search->retry);
    *seen_corrupt = !*seen_corrupt;
    return *seen_corrupt;
}

static enum outcome rescan_folder(struct smesh_checkpoint *checkpoint, struct search *search,
                                  struct error *error)
{
    struct ownership *ownership = &checkpoint->ownership;
    struct boundary newest = ownership->newest;

    if (shared_folder_scan(&checkpoint->folder, ownership, &search->list, error) < 0)
        return OUTCOME_UNLISTABLE;
    if (boundary_is_later(&ownership->newest, &newest))
        return OUTCOME_OVERTAKEN;
    ownership->newest = newest;
    return OUTCOME_AGAIN;
}

/* A rank whose part is intact keeps it open while other ranks retry. */
static enum outcome try_boundary(struct smesh_checkpoint *checkpoint, struct search *search,
                                 struct error *error)
{
    enum outcome outcome = OUTCOME_AGAIN;
    struct part_file part = {0};
    bool seen_corrupt = false;
    bool checked = false;

    while (outcome == OUTCOME_AGAIN) {
        if (!checked) {
            part_file_close(&part);
            checked = check_part(checkpoint, &search->boundary, &part, error) == 0;
        }

        int result = broadcast_result(checked ? 0 : -1, error);

        if (result == 0) {
            search->touched = true;
            checked = false;
            result = load_part(checkpoint, &part, error);
        }
        if (result == 0)
            outcome = OUTCOME_RESTORED;
        else if (is_worth_retrying(search, &seen_corrupt))
            outcome = rescan_folder(checkpoint, search, error);
        else
            outcome = OUTCOME_FAILED;
    }
    part_file_close(&part);
    return outcome;
}

/* Moves on to the previous boundary, if the error proves that this one is lost. */
static int fall_back(const struct smesh_checkpoint *checkpoint, struct search *search,
                     struct error *error)
{
    const char *shown = checkpoint->folder.shown;
    struct boundary lost = search->boundary;

    if (errno == EINVAL)
        return error_set(error,
                         "boundary %" PRId64 " of %s does not fit: %s; run as before, or use "
                         "another folder",
                         lost.number, shown, error->text);
    if (errno == ECANCELED || errno == ENOTSUP || search->touched)
        return error_prefix(error, "cannot restore boundary %" PRId64 " of %s", lost.number, shown);
    if (!part_file_is_damage(errno))
        return error_set(error,
                         "cannot restore boundary %" PRId64 " of %s: %s; try again, or move "
                         "boundary-%" PRId64 ".%" PRId64 " out of the folder to do without it",
                         lost.number, shown, error->text, lost.number, lost.epoch);
    search->boundary = boundary_list_newest(&search->list, &lost);
    search->retry = (struct retry){0};
    if (broadcast_boundary(&search->boundary, error) < 0)
        return -1;
    if (search->boundary.number == 0)
        return FAIL_WITH(error, EBADMSG,
                         "every boundary of %s is damaged (%s): mend it from a backup, or move "
                         "the folder away to start afresh",
                         shown, error->text);
    if (checkpoint->header.rank == 0)
        fprintf(stderr,
                "smesh: boundary %" PRId64 " of %s is damaged (%s): all ranks fall back to "
                "boundary %" PRId64 ", and a save will keep the damaged one as aside-%" PRId64
                ".%" PRId64 "\n",
                lost.number, shown, error->text, search->boundary.number, lost.number, lost.epoch);
    return 0;
}

static int switch_to_newest(const struct smesh_checkpoint *checkpoint, struct search *search,
                            struct error *error)
{
    search->boundary = checkpoint->ownership.newest;
    search->retry = (struct retry){0};
    if (++search->switches <= SWITCHES_MAX)
        return 0;
    return FAIL_WITH(error, EBUSY,
                     "a running job prunes %s faster than it can be read: let it keep more "
                     "boundaries",
                     checkpoint->folder.shown);
}

static int find_and_load(struct smesh_checkpoint *checkpoint, struct search *search,
                         struct error *error)
{
    int result =
        shared_folder_scan(&checkpoint->folder, &checkpoint->ownership, &search->list, error);

    search->boundary = checkpoint->ownership.newest;
    while (result == 0 && search->boundary.number > 0) {
        enum outcome outcome = try_boundary(checkpoint, search, error);

        if (outcome == OUTCOME_RESTORED || outcome == OUTCOME_UNLISTABLE)
            return outcome == OUTCOME_RESTORED ? 0 : -1;
        result = outcome == OUTCOME_FAILED ? fall_back(checkpoint, search, error)
                                           : switch_to_newest(checkpoint, search, error);
    }
    return result;
}

int restore_newest(struct smesh_checkpoint *checkpoint, struct error *error)
{
    struct search search = {0};
    /* Not `error` itself, so that a successful fallback leaves nothing in smesh_error. */
    struct error message;
    int result = find_and_load(checkpoint, &search, &message);

    boundary_list_clear(&search.list);
    if (result == 0)
        return 0;
    if (!search.touched)
        return error_set(error, "%s", message.text);
    return FAIL_WITH(error, ESTALE, "the states are only partly filled: %s", message.text);
}
