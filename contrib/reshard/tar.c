/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/tar.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text/prefix.h"
#include "contrib/reshard/charset.h"

#define NAME_FIELD sizeof((struct tar_header){0}.name)
#define EXTENSION_TYPES "xXgLKAV"
#define EXTENSION_MAX ((uint64_t)8 * 1024 * 1024) /* libarchive reads none that is larger */
#define READ_MIN 4096
#define READ_MAX ((size_t)128 * 1024)

/* Numbers are octal text. `prefix` is valid only with POSIX's magic, which ends in NUL. */
struct tar_header {
    char name[100];
    char mode[8];
    char owners[16];
    char size[12];
    char time[12];
    char checksum[8];
    char type;
    char target[100];
    char magic[8];
    char names_and_device[80];
    char prefix[155];
    char padding[12];
};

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
    char buffer[READ_MAX];
};

static la_ssize_t on_read(struct archive *archive, void *data, const void **block)
{
    struct tar *tar = data;
    ssize_t count = pread(tar->fd, tar->buffer, tar->stride, (off_t)tar->offset);

    if (count < 0) {
        tar->failure = errno;
        return -1;
    }
    tar->window = tar->offset;
    tar->filled = (size_t)count;
    tar->offset += tar->filled;
    if (tar->stride < READ_MAX)
        tar->stride *= 2;
    *block = tar->buffer;
    return count;
}

static la_int64_t on_skip(struct archive *archive, void *data, la_int64_t wanted)
{
    struct tar *tar = data;
    uint64_t left = tar->offset < tar->size ? tar->size - tar->offset : 0;
    uint64_t skipped = (uint64_t)wanted < left ? (uint64_t)wanted : left;

    tar->offset += skipped;
    if (skipped > READ_MIN)
        tar->stride = READ_MIN;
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

static int archive_failure(struct tar *tar, struct fault *fault)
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
    tar->stride = READ_MIN;
    archive_read_support_format_tar(tar->archive);
    if (archive_read_open2(tar->archive, tar, NULL, on_read, on_skip, NULL) != ARCHIVE_OK) {
        archive_failure(tar, fault);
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
    return count < 0 ? archive_failure(tar, fault) : 0;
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
        return archive_failure(tar, fault);
    tar->data = position(tar);
    return 1;
}

ssize_t tar_read(struct tar *tar, void *bytes, size_t count, struct fault *fault)
{
    la_ssize_t got = archive_read_data(tar->archive, bytes, count);

    return got < 0 ? archive_failure(tar, fault) : got;
}

static uint64_t header_size(const struct tar_header *header)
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
            header_size(&header) >= tar->data - *offset - TAR_BLOCK)
            break;
        *offset += TAR_BLOCK + TAR_PADDED(header_size(&header));
    }
    return 0;
}

int tar_span(struct tar *tar, struct span *span, struct fault *fault)
{
    if (find_own_header(tar, &span->offset, fault) < 0)
        return -1;
    if (archive_read_data_skip(tar->archive) != ARCHIVE_OK)
        return archive_failure(tar, fault);
    span->length = position(tar) - span->offset;
    return 0;
}

uint64_t tar_rename_growth(size_t length)
{
    return length <= NAME_FIELD ? 0 : TAR_BLOCK + TAR_PADDED(length + 1);
}

static int malformed(void)
{
    errno = EBADMSG;
    return -1;
}

static int read_span(int fd, struct span *span, void *bytes, size_t count)
{
    ssize_t got = count <= span->length ? pread(fd, bytes, count, (off_t)span->offset) : 0;

    if (got != (ssize_t)count)
        return got < 0 ? -1 : malformed();
    span->offset += count;
    span->length -= count;
    return 0;
}

static void put_octal(char *field, size_t digits, uint64_t number)
{
    for (field[digits] = '\0'; digits > 0; number /= 8)
        field[--digits] = (char)('0' + number % 8);
}

static void add_header(struct text *out, struct tar_header *header)
{
    const unsigned char *bytes = (const unsigned char *)header;
    unsigned sum = 0;

    memset(header->checksum, ' ', sizeof(header->checksum));
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += bytes[i];
    put_octal(header->checksum, sizeof(header->checksum) - 2, sum);
    text_add_bytes(out, header, TAR_BLOCK);
}

static void add_extension(struct text *out, struct tar_header *header, const char *data,
                          size_t size)
{
    static const char zeros[TAR_BLOCK];

    put_octal(header->size, sizeof(header->size) - 1, size);
    add_header(out, header);
    text_add_bytes(out, data, size);
    text_add_bytes(out, zeros, TAR_PADDED(size) - size);
}

/* Each line of a pax header is "LENGTH KEY=VALUE". Returns the size of the lines that are kept. */
static size_t drop_pax_names(char *data, size_t size)
{
    size_t kept = 0;

    for (size_t at = 0, length; at < size; at += length) {
        char *key;

        length = strtoul(data + at, &key, 10);
        if (length == 0 || length > size - at)
            break;
        if (!starts_with(key, " path=") && !starts_with(key, " GNU.sparse.name=")) {
            memmove(data + kept, data + at, length);
            kept += length;
        }
    }
    return kept;
}

static int copy_extension(int fd, struct span *span, struct tar_header *header, struct text *out)
{
    uint64_t size = header_size(header);

    if (size > EXTENSION_MAX)
        return malformed();

    char *data = calloc(TAR_PADDED(size) + 1, 1);
    int result = data ? read_span(fd, span, data, TAR_PADDED(size)) : -1;

    if (result == 0 && (header->type == 'x' || header->type == 'X'))
        size = drop_pax_names(data, size);
    if (result == 0 && header->type != 'L' && size > 0)
        add_extension(out, header, data, size);
    free(data);
    return result;
}

/* A member's name may be in three places: its own header, a GNU long-name header before it, and a
 * pax header. The new name goes into the first two, and is removed from the third. */
int tar_rename_member(int fd, struct span *span, const char *name, struct text *headers)
{
    struct tar_header header;
    size_t length = strlen(name);

    if (length > NAME_FIELD) {
        header = (struct tar_header){.name = "././@LongLink", .type = 'L', .magic = "ustar  "};
        add_extension(headers, &header, name, length + 1);
        name += length - NAME_FIELD; /* the first bytes might end in a slash, like a directory */
    }
    while (read_span(fd, span, &header, TAR_BLOCK) == 0) {
        if (header.type != '\0' && strchr(EXTENSION_TYPES, header.type)) {
            if (copy_extension(fd, span, &header, headers) < 0)
                return -1;
            continue;
        }
        memcpy(memset(header.name, 0, NAME_FIELD), name, strlen(name));
        if (memcmp(header.magic, "ustar", sizeof("ustar")) == 0)
            memset(header.prefix, 0, sizeof(header.prefix));
        add_header(headers, &header);
        errno = ENOMEM;
        return headers->failed ? -1 : 0;
    }
    return -1;
}
