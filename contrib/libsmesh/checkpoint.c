/* SPDX-License-Identifier: MIT */
/* The checkpoint calls of smesh.h, and the checks on the order in which they are made. */
#include "contrib/libsmesh/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/checkpoint/checksum.h"
#include "common/text/sanitize.h"
#include "contrib/libsmesh/broadcast.h"
#include "contrib/libsmesh/last_error.h"
#include "contrib/libsmesh/rank_env.h"
#include "contrib/libsmesh/shared_folder.h"

#define KEEP_DEFAULT 2
#define KEEP_MAX 10000

static int check_usable(const smesh_checkpoint *checkpoint)
{
    if (!checkpoint)
        return FAIL(EINVAL, "the checkpoint is not open");
    if (checkpoint->pid != getpid())
        return FAIL(EINVAL, "a forked process cannot use its parent's checkpoint");
    return 0;
}

static smesh_checkpoint *create(const char *label)
{
    smesh_checkpoint *checkpoint = calloc(1, sizeof(*checkpoint));
    struct state_list *state_list = state_list_new();

    if (!checkpoint || !state_list) {
        free(checkpoint);
        state_list_free(state_list);
        return NULL;
    }
    checkpoint->pid = getpid();
    checkpoint->keep = KEEP_DEFAULT;
    checkpoint->buffers.state_list = state_list;
    checkpoint->header.state_list = state_list;
    checkpoint->header.rank = (uint32_t)smesh_rank();
    checkpoint->header.label_hash = XXH3_64bits(label, strlen(label));
    sanitize_string(checkpoint->header.label, sizeof(checkpoint->header.label), label);
    return checkpoint;
}

smesh_checkpoint *smesh_checkpoint_open(const char *folder, const char *label)
{
    if (rank_env_check_collectives() < 0) {
        error_prefix(last_error(), "cannot open a checkpoint");
        return NULL;
    }

    smesh_checkpoint *checkpoint = create(label ? label : "");

    if (!checkpoint) {
        broadcast_result(error_errno(last_error(), "cannot open a checkpoint"), last_error());
        return NULL;
    }
    if (shared_folder_open(&checkpoint->folder, folder, &checkpoint->ownership, last_error()) == 0)
        return checkpoint;
    smesh_checkpoint_abandon(checkpoint);
    return NULL;
}

int smesh_checkpoint_keep(smesh_checkpoint *checkpoint, int count)
{
    if (check_usable(checkpoint) < 0)
        return -1;
    if (count < 1 || count > KEEP_MAX)
        return FAIL(EINVAL, "cannot keep %d boundaries: give from 1 to %d", count, KEEP_MAX);
    checkpoint->keep = count;
    return 0;
}

int smesh_checkpoint_add(smesh_checkpoint *checkpoint, const char *name, void *data, size_t size,
                         size_t stride, const char *type)
{
    struct state state = {
        .name = name, .type = type ? type : "bytes", .size = size, .stride = stride};

    if (check_usable(checkpoint) < 0)
        return -1;
    return buffer_map_add_state(&checkpoint->buffers, state, data, last_error());
}

int smesh_checkpoint_buffer(smesh_checkpoint *checkpoint, const char *name, void *data, size_t size)
{
    if (check_usable(checkpoint) < 0)
        return -1;
    return buffer_map_add_buffer(&checkpoint->buffers, name, data, size, last_error());
}

int smesh_checkpoint_move(smesh_checkpoint *checkpoint, const char *name, void *data, size_t size)
{
    if (check_usable(checkpoint) < 0)
        return -1;
    return buffer_map_move(&checkpoint->buffers, name, data, size, last_error());
}

int64_t smesh_checkpoint_restore(smesh_checkpoint *checkpoint)
{
    if (check_usable(checkpoint) < 0)
        return -1;
    if (checkpoint->begun)
        return FAIL(EINVAL, "a checkpoint is restored once, before its first save: to go back, "
                            "close it and open it again");
    state_list_seal(checkpoint->buffers.state_list);
    if (restore_newest(checkpoint, last_error()) < 0)
        return -1;
    checkpoint->begun = true;
    checkpoint->wanted = checkpoint->header.boundary.number;
    writer_prepare(checkpoint);
    return checkpoint->wanted;
}

int smesh_checkpoint_save(smesh_checkpoint *checkpoint, int64_t boundary)
{
    if (check_usable(checkpoint) < 0)
        return -1;
    if (!checkpoint->begun && checkpoint->ownership.newest.number > 0)
        return FAIL(EINVAL,
                    "%s holds boundary %" PRId64 " already: restore it before saving, or use "
                    "another folder",
                    checkpoint->folder.shown, checkpoint->ownership.newest.number);
    state_list_seal(checkpoint->buffers.state_list);
    if (writer_finish(checkpoint, last_error()) < 0 ||
        writer_start(checkpoint, boundary, last_error()) < 0)
        return -1;
    checkpoint->begun = true;
    checkpoint->wanted = boundary;
    return 0;
}

static int check_last_save(const smesh_checkpoint *checkpoint, int64_t least)
{
    if (checkpoint->wanted == least)
        return 0;
    return FAIL(checkpoint->wanted == checkpoint->header.boundary.number ? EINVAL : EIO,
                "boundary %" PRId64 " of %s is not committed: a rank has saved only up to %" PRId64,
                checkpoint->wanted, checkpoint->folder.shown, least);
}

int smesh_checkpoint_commit(smesh_checkpoint *checkpoint)
{
    if (check_usable(checkpoint) < 0 ||
        broadcast_result(writer_flush(checkpoint, last_error()), last_error()) < 0)
        return -1;

    int64_t least = checkpoint->begun ? checkpoint->header.boundary.number : 0;

    if (smesh_minimum(&least) < 0)
        return -1;
    if (checkpoint->ownership.held)
        writer_prune(checkpoint);

    int result = check_last_save(checkpoint, least);

    if (result == 0 && checkpoint->ownership.held)
        result = ownership_check(&checkpoint->ownership, &checkpoint->folder, last_error());
    return broadcast_result(result, last_error());
}

int smesh_checkpoint_close(smesh_checkpoint *checkpoint)
{
    int result = checkpoint ? smesh_checkpoint_commit(checkpoint) : 0;

    smesh_checkpoint_abandon(checkpoint);
    return result;
}

void smesh_checkpoint_abandon(smesh_checkpoint *checkpoint)
{
    int saved = errno;

    /* A forked child lacks the writer thread and the mappings, and its copy of the rest may be
     * inconsistent. */
    if (!checkpoint || checkpoint->pid != getpid())
        return;
    writer_clear(checkpoint);
    ownership_release(&checkpoint->ownership);
    buffer_map_clear(&checkpoint->buffers);
    part_header_clear(&checkpoint->header);
    free(checkpoint);
    errno = saved;
}
