/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/part_file.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/checkpoint/checksum.h"
#include "common/os/file.h"

/* Small enough to be hashed while it is still in the CPU's cache. */
#define CHUNK ((size_t)256 << 10)
#define BAD_CHECKSUM "its data does not match its checksum"

struct reader {
    XXH3_state_t sum;
    const struct folder *folder;
    const struct part_header *header;
    const struct buffer_map *buffers;
    char *scratch;
};

/* One of the two copies of a growth file, and the result of reading a segment from it. */
struct growth_file {
    struct entry entry;
    struct path path;
    off_t length;     /* of the segment */
    int error_number; /* 0 if the segment is intact */
    struct error error;
};

static FILE *open_file(const struct path *path, struct error *error)
{
    FILE *file = folder_open_file(path);

    if (!file && errno == ENOENT)
        error_set(error, "it is missing");
    else if (!file && (errno == EBADMSG || errno == ENOTDIR))
        FAIL_WITH(error, EBADMSG, "it is not a file");
    else if (!file)
        error_errno(error, "it cannot be opened");
    return file;
}

static int read_header(struct part_file *part, const struct boundary *boundary, uint32_t rank,
                       struct error *error)
{
    const struct boundary *found = &part->header.boundary;
    char *bytes = folder_read_envelope(part->file, &part->header_size, error);
    int result = bytes ? part_header_decode(&part->header, bytes, part->header_size, error) : -1;

    free(bytes);
    if (result == 0 && (part->header.rank != rank || found->number != boundary->number ||
                        found->epoch != boundary->epoch || found->size != boundary->size))
        return FAIL_WITH(error, EBADMSG, "it belongs to another rank or boundary");
    return result;
}

int part_file_open(struct part_file *part, const struct folder *folder,
                   const struct boundary *boundary, uint32_t rank, struct error *error)
{
    *part = (struct part_file){
        .folder = folder,
        .path = folder_rank_path(folder, folder_entry_of(boundary), rank, boundary->size),
    };
    part->file = open_file(&part->path, error);
    if (!part->file || read_header(part, boundary, rank, error) < 0)
        return error_prefix(error, "%s", folder_relative(folder, &part->path));
    return 0;
}

void part_file_close(struct part_file *part)
{
    folder_close_file(part->file);
    part->file = NULL;
    part_header_clear(&part->header);
}

/* If `out` is NULL, the bytes are only hashed. */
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
        char *data = buffer_map_locate(reader->buffers, plan, i, error);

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

/* Reads one packed copy. `checksum` is the seed on entry, and the copy's checksum on return. */
static int read_copy(struct reader *reader, FILE *file, struct byteplan_scope scope,
                     uint64_t *checksum, struct error *error)
{
    struct byteplan plan;

    if (byteplan_make(&plan, reader->header->state_list, scope, error) < 0)
        return errno == EINVAL ? FAIL_WITH(error, EBADMSG, "its boundaries make no sense") : -1;
    XXH3_64bits_reset_withSeed(&reader->sum, *checksum);

    int result = reader->buffers ? scatter(reader, file, &plan, error)
                                 : read_bytes(reader, file, NULL, plan.size, error);

    *checksum = XXH3_64bits_digest(&reader->sum);
    byteplan_clear(&plan);
    return result;
}

static int read_whole(struct reader *reader, const struct part_file *part, struct error *error)
{
    struct byteplan_scope scope = {.states = BYTEPLAN_WHOLE,
                                   .boundary = part->header.boundary.number};
    uint64_t checksum = 0;

    if (fseeko(part->file, (off_t)part->header_size, SEEK_SET) < 0)
        return error_errno(error, "it cannot be read");
    if (read_copy(reader, part->file, scope, &checksum, error) < 0)
        return -1;
    if (fgetc(part->file) != EOF)
        return FAIL_WITH(error, EBADMSG, "it is too long");
    return checksum == part->header.checksum ? 0 : FAIL_WITH(error, EBADMSG, BAD_CHECKSUM);
}

static int read_segment(struct reader *reader, FILE *file, int64_t since,
                        const struct segment *segment, struct error *error)
{
    uint64_t checksum = 0;

    while (since < segment->boundary) {
        struct byteplan_scope scope = {.states = BYTEPLAN_GROWING, .since = since};
        uint64_t word = 0;

        if (folder_read(file, &word, sizeof(word), error) < 0)
            return -1;
        if (le64toh(word) > (uint64_t)segment->boundary)
            return FAIL_WITH(error, EBADMSG, "its boundaries make no sense");
        since = scope.boundary = (int64_t)le64toh(word);
        checksum ^= (uint64_t)since;
        if (read_copy(reader, file, scope, &checksum, error) < 0)
            return -1;
    }
    return checksum == segment->checksum ? 0 : FAIL_WITH(error, EBADMSG, BAD_CHECKSUM);
}

static void read_growth_file(struct reader *reader, size_t index, enum entry_kind kind,
                             struct growth_file *growth)
{
    const struct part_header *header = reader->header;
    const struct segment *segment = &header->segments[index];
    int64_t since = index > 0 ? segment[-1].boundary : 0;

    growth->entry = (struct entry){.kind = kind, .epoch = segment->epoch};
    growth->path =
        folder_rank_path(reader->folder, growth->entry, header->rank, header->boundary.size);

    FILE *file = open_file(&growth->path, &growth->error);
    bool whole = file && read_segment(reader, file, since, segment, &growth->error) == 0;

    growth->error_number = whole ? 0 : errno;
    growth->length = whole ? ftello(file) : 0;
    folder_close_file(file);
    if (!whole)
        error_prefix(&growth->error, "%s", folder_relative(reader->folder, &growth->path));
}

/* Reports damage only if both copies are damaged. Otherwise reports the other error. */
static int report_both_copies_bad(const struct growth_file *first, const struct growth_file *second,
                                  struct error *error)
{
    const struct growth_file *reported = part_file_is_damage(second->error_number) ? first : second;

    errno = reported->error_number == EBADMSG ? second->error_number : reported->error_number;
    return error_set(error, "%s", reported->error.text);
}

static int read_growth(struct reader *reader, struct part_file *part, struct error *error)
{
    struct growth_file first;
    struct growth_file second;

    for (size_t i = 0; i < part->header.segment_count; i++) {
        read_growth_file(reader, i, ENTRY_GROWTH, &first);
        if (!first.error_number && reader->buffers)
            continue;
        read_growth_file(reader, i, ENTRY_GROWTH_COPY, &second);
        if (first.error_number && second.error_number)
            return report_both_copies_bad(&first, &second, error);
        part->lacks_copy |= first.error_number || second.error_number;
        if (first.error_number)
            part->copy_error = first.error;
        else if (second.error_number && second.error_number != ENOENT)
            part->copy_error = second.error;
    }
    return 0;
}

int part_file_read(struct part_file *part, const struct buffer_map *buffers, struct error *error)
{
    struct reader reader = {
        .folder = part->folder,
        .header = &part->header,
        .buffers = buffers,
        .scratch = malloc(CHUNK),
    };

    if (!reader.scratch)
        return error_errno(error, "cannot read a checkpoint");

    int result = read_whole(&reader, part, error) < 0
                     ? error_prefix(error, "%s", folder_relative(part->folder, &part->path))
                     : read_growth(&reader, part, error);

    free(reader.scratch);
    return result;
}

/* Writes in place and does not truncate: a boundary that was set aside needs the later bytes. */
static int copy_segment(const struct reader *reader, const struct growth_file *from,
                        const struct growth_file *to)
{
    int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    FILE *in = folder_make(reader->folder, to->entry) < 0 ? NULL : folder_open_file(&from->path);
    int out = in ? open(to->path.text, flags, 0666) : -1;
    bool good = out >= 0 && from->length >= 0;

    for (size_t done = 0, length = (size_t)from->length; good && done < length; done += CHUNK) {
        size_t count = length - done < CHUNK ? length - done : CHUNK;

        good = folder_read(in, reader->scratch, count, NULL) == 0 &&
               file_write_all(out, reader->scratch, count) == 0;
    }
    good = good && fdatasync(out) == 0;
    folder_close_file(in);
    file_close(out);
    return good ? folder_sync(reader->folder, &to->entry) : -1;
}

int part_file_repair_growth(const struct folder *folder, const struct part_header *header)
{
    struct reader reader = {.folder = folder, .header = header, .scratch = malloc(CHUNK)};
    struct growth_file first;
    struct growth_file second;
    int result = reader.scratch ? 0 : -1;

    for (size_t i = 0; reader.scratch && i < header->segment_count; i++) {
        read_growth_file(&reader, i, ENTRY_GROWTH, &first);
        read_growth_file(&reader, i, ENTRY_GROWTH_COPY, &second);
        if (first.error_number && second.error_number)
            result = -1;
        else if (first.error_number)
            result |= copy_segment(&reader, &second, &first);
        else if (second.error_number)
            result |= copy_segment(&reader, &first, &second);
    }
    free(reader.scratch);
    return result;
}

bool part_file_is_damage(int number)
{
    return number == EBADMSG || number == ENOENT;
}
