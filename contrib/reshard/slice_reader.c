/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/slice_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Small enough to be hashed and written from the CPU's cache. */
#define BLOCK ((size_t)256 * 1024)
#define SOURCES_MAX 16384
#define FILES_RESERVED 32
#define FILES_PER_READER 6 /* descriptors besides the sources */

/* An open file that pieces are read from, in a direct-mapped cache. */
struct source {
    uint64_t number; /* from 1; 0 in an empty slot */
    int fd;
};

struct slice_reader {
    struct context *ctx;
    struct work_file *pieces;
    struct work_file *names;
    uint64_t names_offset;
    uint64_t unread;     /* pieces */
    struct piece ahead;  /* read but not used yet, or empty */
    struct text headers; /* rewritten tar headers, which precede the extent */
    size_t headers_read;
    struct extent extent; /* what is being copied */
    uint64_t end_mark;    /* how many bytes of it are still to come */
    uint64_t unreported;
    XXH3_state_t *hash;
    char block[BLOCK];
    size_t slots;
    struct source sources[];
};

static size_t count_slots(unsigned threads)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);

    rlim_t each = limit.rlim_cur > FILES_RESERVED ? (limit.rlim_cur - FILES_RESERVED) / threads : 0;

    if (each <= FILES_PER_READER)
        return 1;
    return each - FILES_PER_READER < SOURCES_MAX ? each - FILES_PER_READER : SOURCES_MAX;
}

struct slice_reader *slice_reader_new(struct context *ctx, unsigned threads, struct fault *fault)
{
    size_t slots = count_slots(threads);
    struct slice_reader *reader = calloc(1, sizeof(*reader) + slots * sizeof(struct source));

    if (!reader || !(reader->hash = XXH3_createState())) {
        fault_system(fault, "read", "the plan");
        free(reader);
        return NULL;
    }
    reader->ctx = ctx;
    reader->slots = slots;
    reader->pieces = context_open(ctx, PLAN_PIECES, fault);
    reader->names = context_open(ctx, PLAN_NAMES, fault);
    if (reader->pieces && reader->names)
        return reader;
    slice_reader_free(reader);
    return NULL;
}

static void close_source(struct source *source)
{
    if (source->number > 0)
        close(source->fd);
    source->number = 0;
}

void slice_reader_free(struct slice_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->slots; i++)
        close_source(&reader->sources[i]);
    work_file_close(reader->pieces);
    work_file_close(reader->names);
    text_clear(&reader->headers);
    XXH3_freeState(reader->hash);
    free(reader);
}

int slice_reader_start(struct slice_reader *reader, const struct slice *slice, struct fault *fault)
{
    reader->unread = slice->pieces;
    reader->ahead = (struct piece){0};
    reader->extent = (struct extent){0};
    reader->headers_read = reader->headers.length;
    reader->end_mark = TAR_END_SIZE;
    XXH3_128bits_reset(reader->hash);
    return work_file_seek(reader->pieces, slice->first * sizeof(struct piece), fault);
}

static int open_source(struct slice_reader *reader, const struct extent *extent,
                       struct fault *fault)
{
    const struct inputs *inputs = &reader->ctx->inputs;
    uint64_t number = 1 + extent->place * inputs->count + extent->input;
    struct source *source = &reader->sources[number % reader->slots];

    if (source->number == number)
        return source->fd;
    close_source(source);
    if (extent->place == PLACE_INPUT) {
        source->fd = inputs_open(&inputs->list[extent->input], fault);
    } else {
        struct path path = index_place(&reader->ctx->work, extent->input, extent->place);

        if ((source->fd = open(path.text, O_RDONLY | O_CLOEXEC)) < 0)
            fault_system(fault, "read", path.text);
    }
    source->number = source->fd < 0 ? 0 : number;
    return source->fd;
}

/* Replaces the tar headers at the start of the extent by headers with the piece's new name. */
static int rename_piece(struct slice_reader *reader, const struct piece *piece, struct fault *fault)
{
    char name[MEMBER_NAME_MAX + 1];
    int fd = open_source(reader, &reader->extent, fault);

    if (fd < 0 ||
        (reader->names_offset != piece->name_offset &&
         work_file_seek(reader->names, piece->name_offset, fault) < 0) ||
        work_file_read_exact(reader->names, name, piece->name_size, fault) < 0)
        return -1;
    reader->names_offset = piece->name_offset + piece->name_size;
    reader->headers_read = 0;
    text_clear(&reader->headers);
    if (tar_rename_member(fd, &reader->extent.span, name, &reader->headers) < 0)
        return fault_system(fault, "read", reader->ctx->inputs.list[reader->extent.input].path);
    return 0;
}

/* Moves to the next piece, joined with those that directly follow it in the same file and keep
 * their names. After the last piece the extent stays empty. */
static int next_extent(struct slice_reader *reader, struct fault *fault)
{
    struct piece first = reader->ahead;
    struct piece piece;

    reader->ahead = (struct piece){0};
    while (reader->unread > 0 && reader->ahead.extent.span.length == 0) {
        if (work_file_read_exact(reader->pieces, &piece, sizeof(piece), fault) < 0)
            return -1;
        reader->unread--;
        if (first.extent.span.length == 0)
            first = piece;
        else if (piece.name_size > 0 || !extent_join(&first.extent, &piece.extent))
            reader->ahead = piece;
    }
    reader->extent = first.extent;
    return first.name_size > 0 ? rename_piece(reader, &first, fault) : 0;
}

static ssize_t read_headers(struct slice_reader *reader, char *out, size_t room)
{
    size_t left = reader->headers.length - reader->headers_read;
    size_t count = left < room ? left : room;

    memcpy(out, reader->headers.data + reader->headers_read, count);
    reader->headers_read += count;
    return (ssize_t)count;
}

static ssize_t read_extent(struct slice_reader *reader, char *out, size_t room, struct fault *fault)
{
    struct span *span = &reader->extent.span;
    int fd = open_source(reader, &reader->extent, fault);

    if (fd < 0)
        return -1;

    ssize_t count = pread(fd, out, span->length < room ? span->length : room, (off_t)span->offset);

    if (count <= 0) {
        errno = count == 0 ? ENODATA : errno;
        return fault_system(fault, "read", reader->ctx->inputs.list[reader->extent.input].path);
    }
    span->offset += (uint64_t)count;
    span->length -= (uint64_t)count;
    return count;
}

static ssize_t read_some(struct slice_reader *reader, char *out, size_t room, struct fault *fault)
{
    if (reader->headers_read == reader->headers.length && reader->extent.span.length == 0 &&
        next_extent(reader, fault) < 0)
        return -1;
    if (reader->headers_read < reader->headers.length)
        return read_headers(reader, out, room);
    if (reader->extent.span.length > 0)
        return read_extent(reader, out, room, fault);

    size_t count = reader->end_mark < room ? reader->end_mark : room;

    memset(out, 0, count);
    reader->end_mark -= count;
    return (ssize_t)count;
}

ssize_t slice_reader_read(struct slice_reader *reader, const void **block, struct fault *fault)
{
    size_t filled = 0;

    while (filled < BLOCK && reader->end_mark > 0) {
        ssize_t count = read_some(reader, reader->block + filled, BLOCK - filled, fault);

        if (count < 0)
            return -1;
        filled += (size_t)count;
    }

    uint64_t step = filled < reader->unreported ? filled : reader->unreported;

    reader->unreported -= step;
    XXH3_128bits_update(reader->hash, reader->block, filled);
    *block = reader->block;
    return progress_add(&reader->ctx->progress, step, fault) < 0 ? -1 : (ssize_t)filled;
}

struct checksum slice_reader_checksum(const struct slice_reader *reader)
{
    return checksum_of(reader->hash);
}

void slice_reader_count_progress(struct slice_reader *reader, uint64_t amount)
{
    reader->unreported = amount;
}
