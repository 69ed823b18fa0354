/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/tar.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "contrib/reshard/charset.h"

#define READ_LEAST 4096
#define READ_MOST ((size_t)128 * 1024)

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

struct tar {
    struct archive *archive;
    const char *label;
    int fd;
    int failure; /* errno, if a read has failed */
    uint64_t size;
    uint64_t base;   /* where libarchive's offsets count from */
    uint64_t start;  /* of the current member */
    uint64_t data;   /* where its headers end */
    uint64_t offset; /* of the next read */
    size_t stride;   /* the size of the next read; grows while nothing is skipped */
    uint64_t window; /* the file offset of the buffer's bytes */
    size_t filled;
    char buffer[READ_MOST];
};

static la_ssize_t on_read(struct archive *archive, void *data, const void **block)
{
    struct tar *tar = data;
    ssize_t count = pread(tar->fd, tar->buffer, tar->stride, (off_t)tar->offset);

    (void)archive;
    if (count < 0) {
        tar->failure = errno;
        return -1;
    }
    tar->window = tar->offset;
    tar->filled = (size_t)count;
    tar->offset += tar->filled;
    if (tar->stride < READ_MOST)
        tar->stride *= 2;
    *block = tar->buffer;
    return count;
}

static la_int64_t on_skip(struct archive *archive, void *data, la_int64_t wanted)
{
    struct tar *tar = data;
    uint64_t left = tar->offset < tar->size ? tar->size - tar->offset : 0;
    uint64_t skipped = (uint64_t)wanted < left ? (uint64_t)wanted : left;

    (void)archive;
    tar->offset += skipped;
    if (skipped > READ_LEAST)
        tar->stride = READ_LEAST;
    return (la_int64_t)skipped;
}

static uint64_t position(struct tar *tar)
{
    return tar->base + (uint64_t)archive_filter_bytes(tar->archive, 0);
}

static int truncated(const struct tar *tar, struct fault *fault)
{
    return fault_input(fault, "%s is truncated at byte %" PRIu64 ": fetch or make it again",
                       SHOW(tar->label), tar->size);
}

static int explain(struct tar *tar, struct fault *fault)
{
    const char *reason = archive_error_string(tar->archive);

    if (tar->failure) {
        errno = tar->failure;
        return fault_system(fault, "read", tar->label);
    }
    if (tar->size < TAR_BLOCK || (reason && strcasestr(reason, "truncated")))
        return truncated(tar, fault);
    if (tar->start == 0 && tar->data == 0)
        return fault_input(fault,
                           "%s is corrupt at byte 0, or is neither zip nor tar (plain, gzip, zstd, "
                           "lz4, xz or bzip2)",
                           SHOW(tar->label));
    return fault_input(fault, "%s is corrupt at byte %" PRIu64 " (%s): fetch or make it again",
                       SHOW(tar->label), tar->start, reason ? SHOW(reason) : "bad header");
}

struct tar *tar_open(int fd, uint64_t offset, const char *label, struct fault *fault)
{
    struct stat status;
    struct tar *tar = fstat(fd, &status) == 0 ? calloc(1, sizeof(*tar)) : NULL;

    if (!tar || !(tar->archive = archive_read_new())) {
        fault_system(fault, "read", label);
        free(tar);
        return NULL;
    }
    tar->label = label;
    tar->fd = fd;
    tar->size = (uint64_t)status.st_size;
    tar->base = tar->start = tar->offset = offset;
    tar->stride = READ_LEAST;
    archive_read_support_format_tar(tar->archive);
    if (archive_read_open2(tar->archive, tar, NULL, on_read, on_skip, NULL) != ARCHIVE_OK) {
        explain(tar, fault);
        tar_close(tar);
        return NULL;
    }
    return tar;
}

void tar_close(struct tar *tar)
{
    if (tar)
        archive_read_free(tar->archive);
    free(tar);
}

bool tar_has_end_mark(const struct tar *tar)
{
    return tar->start != tar->size;
}

/* libarchive treats a truncated or zeroed header as the end, which would silently lose members. */
static int check_end(struct tar *tar, struct fault *fault)
{
    const void *block;
    la_ssize_t count;

    if (tar->size > 0 && !tar_has_end_mark(tar))
        return 0;
    if (tar->size < tar->start + TAR_BLOCK)
        return truncated(tar, fault);
    tar->offset = tar->start;
    while ((count = on_read(tar->archive, tar, &block)) > 0) {
        if (tar->buffer[0] != 0 || memcmp(tar->buffer, tar->buffer + 1, (size_t)count - 1) != 0)
            return fault_input(fault,
                               "%s is corrupt at byte %" PRIu64 ": data follows its end mark; "
                               "if archives were joined with `cat`, give each as an --input",
                               SHOW(tar->label), tar->start);
    }
    return count < 0 ? explain(tar, fault) : 0;
}

int tar_next(struct tar *tar, struct archive_entry **entry, struct fault *fault)
{
    /* Read first, since libarchive gives no header's position after a fatal error. */
    tar->start = position(tar);

    int result = archive_read_next_header(tar->archive, entry);

    if (result == ARCHIVE_EOF)
        return check_end(tar, fault);
    if (result == ARCHIVE_FATAL && !tar->failure && position(tar) == tar->size)
        return truncated(tar, fault);
    if (!charset_header_is_good(tar->archive, result) || !archive_entry_pathname(*entry))
        return explain(tar, fault);
    tar->data = position(tar);
    return 1;
}

ssize_t tar_read(struct tar *tar, void *bytes, size_t count, struct fault *fault)
{
    la_ssize_t got = archive_read_data(tar->archive, bytes, count);

    return got < 0 ? explain(tar, fault) : got;
}

uint64_t tar_header_size(const struct tar_header *header)
{
    char digits[sizeof(header->size) + 1] = "";

    return strtoull(memcpy(digits, header->size, sizeof(header->size)), NULL, 8);
}

static bool peek(const struct tar *tar, uint64_t offset, struct tar_header *header)
{
    if (offset < tar->window || offset + TAR_BLOCK > tar->window + tar->filled)
        return pread(tar->fd, header, TAR_BLOCK, (off_t)offset) == TAR_BLOCK;
    memcpy(header, tar->buffer + (offset - tar->window), TAR_BLOCK);
    return true;
}

/* libarchive counts a global pax header or a volume label as part of the next member. They describe
 * a whole archive, and must not be copied with that member into another. */
static int find_own_header(const struct tar *tar, uint64_t *offset, struct fault *fault)
{
    struct tar_header header;

    for (*offset = tar->start; *offset + TAR_BLOCK < tar->data;) {
        if (!peek(tar, *offset, &header))
            return fault_system(fault, "read", tar->label);
        if ((header.type != 'g' && header.type != 'V') ||
            tar_header_size(&header) >= tar->data - *offset - TAR_BLOCK)
            break;
        *offset += TAR_BLOCK + TAR_PADDED(tar_header_size(&header));
    }
    return 0;
}

int tar_span(struct tar *tar, struct span *span, struct fault *fault)
{
    if (find_own_header(tar, &span->offset, fault) < 0)
        return -1;
    if (archive_read_data_skip(tar->archive) != ARCHIVE_OK)
        return explain(tar, fault);
    span->length = position(tar) - span->offset;
    return 0;
}
