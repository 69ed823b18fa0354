/* SPDX-License-Identifier: MIT */
/* Restoring, which changes nothing in the folder. The ranks try its boundaries together, newest
 * first. Each rank reads its part twice: once to verify it, and into the program's memory once all
 * ranks have verified theirs. */
#include <inttypes.h>
#include <stdlib.h>

#include "contrib/libsmesh/agree.h"
#include "contrib/libsmesh/checkpoint.h"
#include "contrib/libsmesh/part.h"
#include "contrib/libsmesh/retry.h"
#include "contrib/libsmesh/smesh.h"
#include "contrib/libsmesh/survey.h"

/* How often a restore may switch to a newer boundary because a running job has pruned its own. */
#define TURNS_MAX 100

/* The same on all ranks, except for the list. */
struct search {
    struct catalog catalog; /* on rank 0 */
    struct boundary boundary;
    struct retry retry;
    int turns;
    bool touched; /* whether the program's memory has been written */
};

enum outcome {
    OUTCOME_RESTORED,
    OUTCOME_FAILED,
    OUTCOME_AGAIN,
    OUTCOME_OVERTAKEN, /* the folder has a newer boundary by now */
    OUTCOME_UNLISTABLE,
};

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

    if (boundary->size != (uint32_t)smesh_size())
        return REFUSE(error, "it was saved by a mesh of size %" PRIu32 ", and this one has size %d",
                      boundary->size, smesh_size());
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

    if (agree_on_result(part_read(part, &checkpoint->memory, error), error) < 0)
        return -1;
    if (*part->flaw.text)
        fprintf(stderr, "smesh: %s/%s; its other copy is whole, and the next save mends it\n",
                checkpoint->folder.shown, part->flaw.text);
    checkpoint->writer.must_mend = part->lacks_copy;
    free(ours->segments);
    ours->boundary = part->manifest.boundary;
    ours->segments = part->manifest.segments;
    ours->segment_count = part->manifest.segment_count;
    part->manifest.segments = NULL;
    return 0;
}

/* Data counts as corrupt only after a second read has found it corrupt too. */
static bool is_worth_retrying(struct search *search, bool *seen_wrong)
{
    if (errno != EBADMSG)
        return retry_after_pause(&search->retry);
    *seen_wrong = !*seen_wrong;
    return *seen_wrong;
}

static enum outcome look_at_folder(struct smesh_checkpoint *checkpoint, struct search *search,
                                   struct error *error)
{
    struct claim *claim = &checkpoint->claim;
    struct boundary newest = claim->newest;

    if (survey_again(&checkpoint->folder, claim, &search->catalog, error) < 0)
        return OUTCOME_UNLISTABLE;
    if (boundary_is_later(&claim->newest, &newest))
        return OUTCOME_OVERTAKEN;
    claim->newest = newest;
    return OUTCOME_AGAIN;
}

/* A rank whose part is intact keeps it open while other ranks retry. */
static enum outcome try_boundary(struct smesh_checkpoint *checkpoint, struct search *search,
                                 struct error *error)
{
    enum outcome outcome = OUTCOME_AGAIN;
    struct part part = {0};
    bool seen_wrong = false;
    bool checked = false;

    while (outcome == OUTCOME_AGAIN) {
        if (!checked) {
            part_close(&part);
            checked = check_part(checkpoint, &search->boundary, &part, error) == 0;
        }

        int result = agree_on_result(checked ? 0 : -1, error);

        if (result == 0) {
            search->touched = true;
            checked = false;
            result = load_part(checkpoint, &part, error);
        }
        if (result == 0)
            outcome = OUTCOME_RESTORED;
        else if (is_worth_retrying(search, &seen_wrong))
            outcome = look_at_folder(checkpoint, search, error);
        else
            outcome = OUTCOME_FAILED;
    }
    part_close(&part);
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
    if (!part_is_damage(errno))
        return error_set(error,
                         "cannot restore boundary %" PRId64 " of %s: %s; try again, or move "
                         "boundary-%" PRId64 ".%" PRId64 " out of the folder to do without it",
                         lost.number, shown, error->text, lost.number, lost.epoch);
    search->boundary = catalog_before(&search->catalog, &lost);
    search->retry = (struct retry){0};
    if (survey_share(&search->boundary, error) < 0)
        return -1;
    if (search->boundary.number == 0) {
        errno = EBADMSG;
        return error_set(error,
                         "every boundary of %s is damaged (%s): mend it from a backup, or move "
                         "the folder away to start afresh",
                         shown, error->text);
    }
    if (checkpoint->manifest.rank == 0)
        fprintf(stderr,
                "smesh: boundary %" PRId64 " of %s is damaged (%s): all ranks fall back to "
                "boundary %" PRId64 ", and a save will keep the damaged one as aside-%" PRId64
                ".%" PRId64 "\n",
                lost.number, shown, error->text, search->boundary.number, lost.number, lost.epoch);
    return 0;
}

static int turn_to_newest(const struct smesh_checkpoint *checkpoint, struct search *search,
                          struct error *error)
{
    search->boundary = checkpoint->claim.newest;
    search->retry = (struct retry){0};
    if (++search->turns <= TURNS_MAX)
        return 0;
    errno = EBUSY;
    return error_set(error,
                     "a running job prunes %s faster than it can be read: let it keep more "
                     "boundaries",
                     checkpoint->folder.shown);
}

static int find_and_load(struct smesh_checkpoint *checkpoint, struct search *search,
                         struct error *error)
{
    int result = survey_again(&checkpoint->folder, &checkpoint->claim, &search->catalog, error);

    search->boundary = checkpoint->claim.newest;
    while (result == 0 && search->boundary.number > 0) {
        enum outcome outcome = try_boundary(checkpoint, search, error);

        if (outcome == OUTCOME_RESTORED || outcome == OUTCOME_UNLISTABLE)
            return outcome == OUTCOME_RESTORED ? 0 : -1;
        result = outcome == OUTCOME_FAILED ? fall_back(checkpoint, search, error)
                                           : turn_to_newest(checkpoint, search, error);
    }
    return result;
}

int restore_newest(struct smesh_checkpoint *checkpoint, struct error *error)
{
    struct search search = {0};
    /* Not `error` itself, so that a successful fallback leaves nothing in smesh_error. */
    struct error sentence;
    int result = find_and_load(checkpoint, &search, &sentence);

    catalog_clear(&search.catalog);
    if (result == 0)
        return 0;
    if (!search.touched)
        return error_set(error, "%s", sentence.text);
    errno = ESTALE;
    return error_set(error, "the states are only partly filled: %s", sentence.text);
}
