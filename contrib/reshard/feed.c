/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "contrib/reshard/rename.h"
#include "contrib/reshard/spool.h"

/* Small enough to be hashed and written from the CPU's cache. */
#define BLOCK ((size_t)256 * 1024)
#define SOURCES_MOST 16384
#define FILES_RESERVED 32
#define FILES_PER_FEED 6 /* descriptors besides the sources */

/* An open file that pieces are read from, in a direct-mapped cache. */
struct source {
    uint64_t number; /* from 1; 0 in an empty slot */
    int fd;
};

struct feed {
    struct job *job;
    struct spool *pieces;
    struct spool *names;
    uint64_t names_offset;
    uint64_t unread;     /* pieces */
    struct piece ahead;  /* read but not used yet, or empty */
    struct text headers; /* rewritten tar headers, which precede the extent */
    size_t headers_read;
    struct extent extent; /* what is being copied */
    uint64_t end_mark;    /* how many bytes of it are still to come */
    uint64_t unmetered;
    XXH3_state_t *hash;
    char block[BLOCK];
    size_t slots;
    struct source sources[];
};

static size_t count_slots(unsigned feeds)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);

    rlim_t each = limit.rlim_cur > FILES_RESERVED ? (limit.rlim_cur - FILES_RESERVED) / feeds : 0;

    if (each <= FILES_PER_FEED)
        return 1;
    return each - FILES_PER_FEED < SOURCES_MOST ? each - FILES_PER_FEED : SOURCES_MOST;
}

struct feed *feed_new(struct job *job, unsigned feeds, struct fault *fault)
{
    size_t slots = count_slots(feeds);
    struct feed *feed = calloc(1, sizeof(*feed) + slots * sizeof(struct source));

    if (!feed || !(feed->hash = XXH3_createState())) {
        fault_system(fault, "read", "the plan");
        free(feed);
        return NULL;
    }
    feed->job = job;
    feed->slots = slots;
    feed->pieces = spool_open(work_path(&job->work, PLAN_PIECES).text, fault);
    feed->names = spool_open(work_path(&job->work, PLAN_NAMES).text, fault);
    if (feed->pieces && feed->names)
        return feed;
    feed_free(feed);
    return NULL;
}

static void close_source(struct source *source)
{
    if (source->number > 0)
        close(source->fd);
    source->number = 0;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    for (size_t i = 0; i < feed->slots; i++)
        close_source(&feed->sources[i]);
    spool_close(feed->pieces);
    spool_close(feed->names);
    text_clear(&feed->headers);
    XXH3_freeState(feed->hash);
    free(feed);
}

int feed_start(struct feed *feed, const struct slice *slice, struct fault *fault)
{
    feed->unread = slice->pieces;
    feed->ahead = (struct piece){0};
    feed->extent = (struct extent){0};
    feed->headers_read = feed->headers.length;
    feed->end_mark = TAR_END_SIZE;
    XXH3_128bits_reset(feed->hash);
    return spool_seek(feed->pieces, slice->first * sizeof(struct piece), fault);
}

static int open_source(struct feed *feed, const struct extent *extent, struct fault *fault)
{
    const struct inputs *inputs = &feed->job->inputs;
    uint64_t number = 1 + extent->place * inputs->count + extent->input;
    struct source *source = &feed->sources[number % feed->slots];

    if (source->number == number)
        return source->fd;
    close_source(source);
    if (extent->place == PLACE_INPUT) {
        source->fd = input_open(&inputs->list[extent->input], fault);
    } else {
        struct path path = index_place(&feed->job->work, extent->input, extent->place);

        if ((source->fd = open(path.text, O_RDONLY | O_CLOEXEC)) < 0)
            fault_system(fault, "read", path.text);
    }
    source->number = source->fd < 0 ? 0 : number;
    return source->fd;
}

/* Replaces the tar headers at the start of the extent by headers with the piece's new name. */
static int rename_piece(struct feed *feed, const struct piece *piece, struct fault *fault)
{
    char name[MEMBER_NAME_MAX + 1];
    int fd = open_source(feed, &feed->extent, fault);

    if (fd < 0 ||
        (feed->names_offset != piece->name_offset &&
         spool_seek(feed->names, piece->name_offset, fault) < 0) ||
        spool_need(feed->names, name, piece->name_size, fault) < 0)
        return -1;
    feed->names_offset = piece->name_offset + piece->name_size;
    feed->headers_read = 0;
    text_clear(&feed->headers);
    if (rename_member(fd, &feed->extent.span, name, &feed->headers) < 0)
        return fault_system(fault, "read", feed->job->inputs.list[feed->extent.input].path);
    return 0;
}

/* Moves to the next piece, joined with those that directly follow it in the same file and keep
 * their names. After the last piece the extent stays empty. */
static int next_extent(struct feed *feed, struct fault *fault)
{
    struct piece first = feed->ahead;
    struct piece piece;

    feed->ahead = (struct piece){0};
    while (feed->unread > 0 && feed->ahead.extent.span.length == 0) {
        if (spool_need(feed->pieces, &piece, sizeof(piece), fault) < 0)
            return -1;
        feed->unread--;
        if (first.extent.span.length == 0)
            first = piece;
        else if (piece.name_size > 0 || !extent_join(&first.extent, &piece.extent))
            feed->ahead = piece;
    }
    feed->extent = first.extent;
    return first.name_size > 0 ? rename_piece(feed, &first, fault) : 0;
}

static ssize_t read_headers(struct feed *feed, char *out, size_t room)
{
    size_t left = feed->headers.length - feed->headers_read;
    size_t count = left < room ? left : room;

    memcpy(out, feed->headers.data + feed->headers_read, count);
    feed->headers_read += count;
    return (ssize_t)count;
}

static ssize_t read_extent(struct feed *feed, char *out, size_t room, struct fault *fault)
{
    struct span *span = &feed->extent.span;
    int fd = open_source(feed, &feed->extent, fault);

    if (fd < 0)
        return -1;

    ssize_t count = pread(fd, out, span->length < room ? span->length : room, (off_t)span->offset);

    if (count <= 0) {
        errno = count == 0 ? ENODATA : errno;
        return fault_system(fault, "read", feed->job->inputs.list[feed->extent.input].path);
    }
    span->offset += (uint64_t)count;
    span->length -= (uint64_t)count;
    return count;
}

static ssize_t read_some(struct feed *feed, char *out, size_t room, struct fault *fault)
{
    if (feed->headers_read == feed->headers.length && feed->extent.span.length == 0 &&
        next_extent(feed, fault) < 0)
        return -1;
    if (feed->headers_read < feed->headers.length)
        return read_headers(feed, out, room);
    if (feed->extent.span.length > 0)
        return read_extent(feed, out, room, fault);

    size_t count = feed->end_mark < room ? feed->end_mark : room;

    memset(out, 0, count);
    feed->end_mark -= count;
    return (ssize_t)count;
}

ssize_t feed_read(struct feed *feed, const void **block, struct fault *fault)
{
    size_t filled = 0;

    while (filled < BLOCK && feed->end_mark > 0) {
        ssize_t count = read_some(feed, feed->block + filled, BLOCK - filled, fault);

        if (count < 0)
            return -1;
        filled += (size_t)count;
    }

    uint64_t step = filled < feed->unmetered ? filled : feed->unmetered;

    feed->unmetered -= step;
    XXH3_128bits_update(feed->hash, feed->block, filled);
    *block = feed->block;
    return meter_add(&feed->job->meter, step, fault) < 0 ? -1 : (ssize_t)filled;
}

struct checksum feed_checksum(const struct feed *feed)
{
    return checksum_of(feed->hash);
}

void feed_meter(struct feed *feed, uint64_t amount)
{
    feed->unmetered = amount;
}
