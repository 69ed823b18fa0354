/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/part.h"

#include <endian.h>
#include <stdlib.h>

#include "common/checkpoint/checksum.h"

/* Small enough to be summed while it is still in the cache. */
#define CHUNK ((size_t)256 << 10)

struct reader {
    XXH3_state_t sum;
    const struct manifest *manifest;
    const struct memory *memory;
    char *scratch;
};

static int damaged(struct error *error, const char *how)
{
    errno = EBADMSG;
    return error_set(error, "%s", how);
}

static FILE *open_file(const struct path *path, struct error *error)
{
    FILE *file = folder_open_file(path);

    if (!file && (errno == ENOENT || errno == ENOTDIR))
        damaged(error, "it is missing");
    else if (!file && errno == EBADMSG)
        damaged(error, "it is not a file");
    else if (!file)
        error_errno(error, "it cannot be opened");
    return file;
}

static int read_header(struct part *part, const struct boundary *boundary, uint32_t rank,
                       struct error *error)
{
    const struct boundary *found = &part->manifest.boundary;
    char *bytes = folder_read_envelope(part->file, &part->header_size, error);
    int result = bytes ? manifest_decode(&part->manifest, bytes, part->header_size, error) : -1;

    free(bytes);
    if (result == 0 && (part->manifest.rank != rank || found->number != boundary->number ||
                        found->epoch != boundary->epoch || found->size != boundary->size))
        return damaged(error, "it belongs to another rank or boundary");
    return result;
}

int part_open(struct part *part, const struct folder *folder, const struct boundary *boundary,
              uint32_t rank, struct error *error)
{
    *part = (struct part){
        .folder = folder,
        .path = folder_rank_path(folder, folder_entry_of(boundary), rank, boundary->size),
    };
    part->file = open_file(&part->path, error);
    if (!part->file || read_header(part, boundary, rank, error) < 0)
        return error_prefix(error, "%s", folder_relative(folder, &part->path));
    return 0;
}

void part_close(struct part *part)
{
    folder_close_file(part->file);
    part->file = NULL;
    manifest_clear(&part->manifest);
}

/* With NULL for `out`, the bytes are only summed. */
static int read_bytes(struct reader *reader, FILE *file, char *out, uint64_t size,
                      struct error *error)
{
    for (uint64_t done = 0; done < size; done += CHUNK) {
        size_t count = size - done < CHUNK ? size - done : CHUNK;
        char *chunk = out ? out + done : reader->scratch;

        if (folder_read(file, chunk, count, error) < 0)
            return -1;
        XXH3_64bits_update(&reader->sum, chunk, count);
    }
    return 0;
}

static int scatter(struct reader *reader, FILE *file, const struct byteplan *plan,
                   struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct bytebuffer *buffer = &plan->buffers[i];
        char *data = memory_locate(reader->memory, plan, i, error);

        if (!data)
            return -1;
        for (size_t j = 0; j < buffer->count; j++) {
            if (read_bytes(reader, file, data + buffer->ranges[j].offset, buffer->ranges[j].size,
                           error) < 0)
                return -1;
        }
    }
    return 0;
}

/* Reads one compact copy, and replaces `checksum`, its seed, by its sum. */
static int read_copy(struct reader *reader, FILE *file, struct byteplan_scope scope,
                     uint64_t *checksum, struct error *error)
{
    struct byteplan plan;

    if (byteplan_make(&plan, reader->manifest->layout, scope, error) < 0)
        return errno == EINVAL ? damaged(error, "its boundaries make no sense") : -1;
    XXH3_64bits_reset_withSeed(&reader->sum, *checksum);

    int result = reader->memory ? scatter(reader, file, &plan, error)
                                : read_bytes(reader, file, NULL, plan.size, error);

    *checksum = XXH3_64bits_digest(&reader->sum);
    byteplan_clear(&plan);
    return result;
}

static int check_sum(uint64_t found, uint64_t expected, struct error *error)
{
    return found == expected ? 0 : damaged(error, "its data does not match its checksum");
}

static int read_whole(struct reader *reader, const struct part *part, struct error *error)
{
    struct byteplan_scope scope = {.states = BYTEPLAN_WHOLE,
                                   .boundary = part->manifest.boundary.number};
    uint64_t checksum = 0;

    if (fseeko(part->file, (off_t)part->header_size, SEEK_SET) < 0)
        return error_errno(error, "it cannot be read");
    if (read_copy(reader, part->file, scope, &checksum, error) < 0)
        return -1;
    if (fgetc(part->file) != EOF)
        return damaged(error, "it is too long");
    return check_sum(checksum, part->manifest.checksum, error);
}

static int read_segment(struct reader *reader, FILE *file, int64_t since,
                        const struct segment *segment, struct error *error)
{
    uint64_t checksum = 0;

    while (since < segment->boundary) {
        struct byteplan_scope scope = {.states = BYTEPLAN_PREFIXES, .since = since};
        uint64_t word = 0;

        if (folder_read(file, &word, sizeof(word), error) < 0)
            return -1;
        if (le64toh(word) > (uint64_t)segment->boundary)
            return damaged(error, "its boundaries make no sense");
        since = scope.boundary = (int64_t)le64toh(word);
        checksum ^= (uint64_t)since;
        if (read_copy(reader, file, scope, &checksum, error) < 0)
            return -1;
    }
    return check_sum(checksum, segment->checksum, error);
}

static int read_growth(struct reader *reader, const struct part *part, struct error *error)
{
    const struct manifest *manifest = &part->manifest;
    int64_t since = 0;

    for (size_t i = 0; i < manifest->segment_count; i++) {
        const struct segment *segment = &manifest->segments[i];
        struct entry entry = {.kind = ENTRY_GROWTH, .epoch = segment->epoch};
        struct path path =
            folder_rank_path(part->folder, entry, manifest->rank, manifest->boundary.size);
        FILE *file = open_file(&path, error);
        int result = file ? read_segment(reader, file, since, segment, error) : -1;

        folder_close_file(file);
        if (result < 0)
            return error_prefix(error, "%s", folder_relative(part->folder, &path));
        since = segment->boundary;
    }
    return 0;
}

int part_read(struct part *part, const struct memory *memory, struct error *error)
{
    struct reader reader = {
        .manifest = &part->manifest, .memory = memory, .scratch = malloc(CHUNK)};

    if (!reader.scratch)
        return error_errno(error, "cannot read a checkpoint");

    int result = read_whole(&reader, part, error) < 0
                     ? error_prefix(error, "%s", folder_relative(part->folder, &part->path))
                     : read_growth(&reader, part, error);

    free(reader.scratch);
    return result;
}

bool part_is_damage(int number)
{
    return number == EBADMSG || number == EIO;
}
