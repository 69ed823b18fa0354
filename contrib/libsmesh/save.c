/* SPDX-License-Identifier: MIT */
/* Saving. The new bytes of growing states are appended to both copies of the epoch's growth file,
 * and the whole states go to a draft. When all three are synced, the draft is renamed to the
 * part. */
#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/checkpoint/checksum.h"
#include "common/checkpoint/part_file.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "contrib/libsmesh/checkpoint.h"

#define CHUNK ((size_t)1 << 20)

static void staging_clear(struct staging *staging)
{
    if (staging->data)
        munmap(staging->data, staging->capacity);
    *staging = (struct staging){0};
}

/* The old bytes may be lost. */
static int staging_resize(struct staging *staging, size_t size)
{
    if (size > staging->capacity) {
        staging_clear(staging);

        void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (data == MAP_FAILED)
            return -1;
        madvise(data, size, MADV_HUGEPAGE);
        /* After a fork, such as a data loader's, the next save would fault on every page. */
        madvise(data, size, MADV_DONTFORK);
        staging->data = data;
        staging->capacity = size;
    }
    staging->size = size;
    return 0;
}

static int write_at(int fd, off_t offset, const void *bytes, size_t count)
{
    return lseek(fd, offset, SEEK_SET) < 0 ? -1 : file_write_all(fd, bytes, count);
}

/* `checksum` is the seed on entry, and the copy's checksum on return. The disk writes one chunk
 * while the next is hashed, so little is left for the final sync. */
static int write_copy(int fd, off_t offset, const struct staging *staging, uint64_t *checksum)
{
    XXH3_state_t sum;

    XXH3_INITSTATE(&sum);
    XXH3_64bits_reset_withSeed(&sum, *checksum);
    for (size_t done = 0; done < staging->size; done += CHUNK) {
        size_t count = staging->size - done < CHUNK ? staging->size - done : CHUNK;

        XXH3_64bits_update(&sum, staging->data + done, count);
        if (write_at(fd, offset + (off_t)done, staging->data + done, count) < 0)
            return -1;
        if (count == CHUNK)
            sync_file_range(fd, offset + (off_t)done, (off_t)count, SYNC_FILE_RANGE_WRITE);
    }
    *checksum = XXH3_64bits_digest(&sum);
    return 0;
}

/* Always closes `fd`, and returns the first failure. */
static int sync_and_close(int fd, int result)
{
    if (result == 0 && fdatasync(fd) == 0)
        return close(fd);
    file_close(fd);
    return -1;
}

static struct path own_path(const struct smesh_checkpoint *checkpoint, struct entry entry)
{
    return folder_rank_path(&checkpoint->folder, entry, checkpoint->header.rank,
                            (uint32_t)smesh_size());
}

static struct entry growth_entry(const struct smesh_checkpoint *checkpoint, enum entry_kind kind)
{
    return (struct entry){.kind = kind, .epoch = checkpoint->ownership.epoch};
}

/* Appends a block to one copy of the growth file, and extends `segment` over it. */
static int append_block(const struct smesh_checkpoint *checkpoint, enum entry_kind kind,
                        struct segment *segment)
{
    const struct writer *writer = &checkpoint->writer;
    struct entry entry = growth_entry(checkpoint, kind);
    uint64_t word = htole64((uint64_t)writer->boundary);
    bool first = writer->growth_end == 0;

    if (first && folder_make(&checkpoint->folder, entry) < 0)
        return -1;

    int flags = O_WRONLY | O_NOFOLLOW | O_CLOEXEC | (first ? O_CREAT : 0);
    int fd = open(own_path(checkpoint, entry).text, flags, 0666);

    if (fd < 0)
        return -1;
    segment->boundary = writer->boundary;
    segment->checksum ^= (uint64_t)writer->boundary;

    int result = write_at(fd, writer->growth_end, &word, sizeof(word));

    if (result == 0)
        result = write_copy(fd, writer->growth_end + (off_t)sizeof(word), &writer->growth,
                            &segment->checksum);
    if (sync_and_close(fd, result) < 0)
        return -1;
    return first ? folder_sync(&checkpoint->folder, &entry) : 0;
}

/* Only to free disk space: bytes past the last good block are never read. */
static void trim_growth(const struct smesh_checkpoint *checkpoint)
{
    for (enum entry_kind kind = ENTRY_GROWTH; kind <= ENTRY_GROWTH_COPY; kind++)
        (void)!truncate(own_path(checkpoint, growth_entry(checkpoint, kind)).text,
                        checkpoint->writer.growth_end);
}

/* The header holds the data's checksum, so it is encoded once for its length, and written last. */
static int write_draft(const char *path, const struct staging *whole, struct part_header *header)
{
    struct text encoded = {0};
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);

    if (fd < 0)
        return -1;
    header->checksum = 0;
    part_header_encode(header, &encoded);

    int result =
        encoded.failed ? -1 : write_copy(fd, (off_t)encoded.length, whole, &header->checksum);

    text_clear(&encoded);
    if (result == 0) {
        part_header_encode(header, &encoded);
        result = encoded.failed ? -1 : write_at(fd, 0, encoded.data, encoded.length);
        text_clear(&encoded);
    }
    return sync_and_close(fd, result);
}

static int write_part(const struct smesh_checkpoint *checkpoint, struct part_header *header,
                      struct error *error)
{
    const struct folder *folder = &checkpoint->folder;
    struct entry entry = folder_entry_of(&header->boundary);
    struct path path = own_path(checkpoint, entry);
    struct path draft = path_format("%s" FOLDER_DRAFT_SUFFIX, path.text);
    int result = 0;

    if (folder_make(folder, entry) < 0 ||
        write_draft(draft.text, &checkpoint->writer.whole, header) < 0)
        result = error_errno(error, "cannot write %s", folder_relative(folder, &path));
    else if (ownership_check(&checkpoint->ownership, folder, error) < 0)
        result = -1;
    else if (rename(draft.text, path.text) < 0)
        result = error_errno(error, "cannot name %s", folder_relative(folder, &path));
    if (result < 0)
        KEEP_ERRNO(unlink(draft.text));
    return result;
}

/* Gives the next header its own copy of the segments, ending with this epoch's, and appends the new
 * bytes to that segment. Every later boundary needs them, so they are stored twice. */
static int write_growth(const struct smesh_checkpoint *checkpoint, struct part_header *next)
{
    const struct part_header *last = &checkpoint->header;

    next->segments = calloc(last->segment_count + 1, sizeof(struct segment));
    if (!next->segments)
        return -1;
    for (size_t i = 0; i < last->segment_count; i++)
        next->segments[i] = last->segments[i];
    if (checkpoint->writer.growth_end == 0)
        next->segments[next->segment_count++].epoch = checkpoint->ownership.epoch;

    struct segment *segment = &next->segments[next->segment_count - 1];
    struct segment copy = *segment;

    if (append_block(checkpoint, ENTRY_GROWTH, segment) < 0)
        return -1;
    return append_block(checkpoint, ENTRY_GROWTH_COPY, &copy);
}

static int write_files(struct smesh_checkpoint *checkpoint, struct part_header *next,
                       struct error *error)
{
    if (ownership_check(&checkpoint->ownership, &checkpoint->folder, error) < 0)
        return -1;
    if (checkpoint->writer.growth.size > 0 && write_growth(checkpoint, next) < 0)
        return error_errno(error, "cannot write the growing states");
    return write_part(checkpoint, next, error);
}

static int sync_last_part(struct smesh_checkpoint *checkpoint, struct error *error)
{
    struct entry entry = folder_entry_of(&checkpoint->header.boundary);

    checkpoint->writer.unsynced = folder_sync(&checkpoint->folder, &entry) < 0;
    if (checkpoint->writer.unsynced)
        return error_errno(error, "cannot sync %s", checkpoint->folder.shown);
    return 0;
}

/* On failure the header is unchanged, so the next save includes this save's growth. A part is never
 * removed after its rename: rank 0 may have seen it, and pruned the previous boundary. */
static int write_boundary(struct smesh_checkpoint *checkpoint, struct error *error)
{
    struct writer *writer = &checkpoint->writer;
    struct part_header next = checkpoint->header;

    next.boundary =
        (struct boundary){checkpoint->ownership.epoch, writer->boundary, (uint32_t)smesh_size()};
    next.saved = clock_wall();
    next.segments = NULL;
    if (write_files(checkpoint, &next, error) < 0) {
        KEEP_ERRNO(free(next.segments));
        if (errno == ENOSPC || errno == EDQUOT)
            KEEP_ERRNO(trim_growth(checkpoint));
        return -1;
    }
    if (writer->growth.size > 0)
        writer->growth_end += (off_t)(sizeof(uint64_t) + writer->growth.size);
    free(checkpoint->header.segments);
    checkpoint->header = next;
    return sync_last_part(checkpoint, error);
}

void writer_prune(const struct smesh_checkpoint *checkpoint)
{
    if (checkpoint->header.rank == 0)
        boundary_list_prune(&checkpoint->folder, checkpoint->ownership.token, checkpoint->keep);
}

static void *save_thread(void *argument)
{
    struct smesh_checkpoint *checkpoint = argument;
    struct writer *writer = &checkpoint->writer;

    /* Slower ranks have completed the last boundary since rank 0 wrote its part. */
    if (smesh_size() > 1)
        writer_prune(checkpoint);
    if (write_boundary(checkpoint, &writer->error) == 0) {
        writer_prune(checkpoint);
        if (writer->must_repair)
            writer->must_repair =
                part_file_repair_growth(&checkpoint->folder, &checkpoint->header) < 0;
    } else {
        writer->error_number = errno ? errno : EIO;
        error_prefix(&writer->error, "boundary %" PRId64 " was not saved in %s", writer->boundary,
                     checkpoint->folder.shown);
    }
    return NULL;
}

/* The thread blocks all signals. If no thread can be created, the caller does the work. */
static void start_thread(struct smesh_checkpoint *checkpoint, void *(*work)(void *))
{
    struct writer *writer = &checkpoint->writer;
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    writer->running = pthread_create(&writer->thread, NULL, work, checkpoint) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!writer->running)
        work(checkpoint);
}

static void *prefault_thread(void *argument)
{
    struct staging *staging = &((struct smesh_checkpoint *)argument)->writer.whole;
    size_t page = (size_t)getpagesize();

    for (size_t at = 0; at < staging->size; at += page)
        staging->data[at] = 0;
    return NULL;
}

void writer_prepare(struct smesh_checkpoint *checkpoint)
{
    struct byteplan_scope scope = {.states = BYTEPLAN_WHOLE, .boundary = 1};
    struct byteplan plan;

    if (byteplan_make(&plan, checkpoint->buffers.state_list, scope, NULL) == 0 &&
        staging_resize(&checkpoint->writer.whole, plan.size) == 0)
        start_thread(checkpoint, prefault_thread);
    byteplan_clear(&plan);
}

static int copy_to_staging(const struct buffer_map *buffers, struct byteplan_scope scope,
                           struct staging *staging, struct error *error)
{
    struct byteplan plan;

    if (byteplan_make(&plan, buffers->state_list, scope, error) < 0)
        return -1;

    int result = staging_resize(staging, plan.size) < 0
                     ? error_errno(error, "cannot hold a copy of %s", size_format(plan.size).text)
                     : buffer_map_gather(buffers, &plan, staging->data, error);

    byteplan_clear(&plan);
    return result;
}

/* Checks that saved bytes of growing states are unchanged. Comparing them all would cost as much as
 * saving them. The end of the last block shows the usual mistake: filling in a row after its
 * save. */
static int check_growth_unchanged(const struct smesh_checkpoint *checkpoint, struct error *error)
{
    const struct writer *writer = &checkpoint->writer;

    if (writer->growth.size == 0 || writer->grown.boundary != checkpoint->header.boundary.number)
        return 0;
    return buffer_map_check(&checkpoint->buffers, writer->grown, writer->growth.data, error);
}

int writer_start(struct smesh_checkpoint *checkpoint, int64_t boundary, struct error *error)
{
    struct writer *writer = &checkpoint->writer;
    struct byteplan_scope scope = {
        .states = BYTEPLAN_GROWING,
        .since = checkpoint->header.boundary.number,
        .boundary = boundary,
    };

    if (writer->unsynced && boundary == scope.since)
        return sync_last_part(checkpoint, error);
    if (check_growth_unchanged(checkpoint, error) < 0)
        return -1;
    writer->grown.boundary = -1;
    if (copy_to_staging(&checkpoint->buffers, scope, &writer->growth, error) < 0)
        return -1;
    writer->grown = scope;
    scope.states = BYTEPLAN_WHOLE;
    if (copy_to_staging(&checkpoint->buffers, scope, &writer->whole, error) < 0)
        return -1;
    if (!checkpoint->ownership.held && ownership_take(&checkpoint->ownership, &checkpoint->folder,
                                                      &checkpoint->header.boundary, error) < 0)
        return -1;
    writer->boundary = boundary;
    start_thread(checkpoint, save_thread);
    return 0;
}

int writer_finish(struct smesh_checkpoint *checkpoint, struct error *error)
{
    struct writer *writer = &checkpoint->writer;

    if (writer->running)
        pthread_join(writer->thread, NULL);
    writer->running = false;
    if (!writer->error_number)
        return 0;
    errno = writer->error_number;
    writer->error_number = 0;
    return error_set(error, "%s", writer->error.text);
}

int writer_flush(struct smesh_checkpoint *checkpoint, struct error *error)
{
    if (writer_finish(checkpoint, error) < 0)
        return -1;
    return checkpoint->writer.unsynced ? sync_last_part(checkpoint, error) : 0;
}

void writer_clear(struct smesh_checkpoint *checkpoint)
{
    writer_finish(checkpoint, NULL);
    staging_clear(&checkpoint->writer.whole);
    staging_clear(&checkpoint->writer.growth);
}
