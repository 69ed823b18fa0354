/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A member's name may be in three places: its own header, a GNU header for long names before it,
 * and a pax header. The new name goes into the first two, and is taken out of the third. */
#include "contrib/reshard/rename.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_FIELD sizeof((struct tar_header){0}.name)
#define EXTENSION_TYPES "xXgLKAV"
#define EXTENSION_MAX ((uint64_t)8 * 1024 * 1024) /* libarchive reads none that is larger */

uint64_t rename_growth(size_t length)
{
    return length <= NAME_FIELD ? 0 : TAR_BLOCK + TAR_PADDED(length + 1);
}

static int malformed(void)
{
    errno = EBADMSG;
    return -1;
}

static int take(int fd, struct span *span, void *bytes, size_t count)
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
        if (strncmp(key, " path=", 6) != 0 && strncmp(key, " GNU.sparse.name=", 17) != 0) {
            memmove(data + kept, data + at, length);
            kept += length;
        }
    }
    return kept;
}

static int copy_extension(int fd, struct span *span, struct tar_header *header, struct text *out)
{
    uint64_t size = tar_header_size(header);

    if (size > EXTENSION_MAX)
        return malformed();

    char *data = calloc(TAR_PADDED(size) + 1, 1);
    int result = data ? take(fd, span, data, TAR_PADDED(size)) : -1;

    if (result == 0 && (header->type == 'x' || header->type == 'X'))
        size = drop_pax_names(data, size);
    if (result == 0 && header->type != 'L' && size > 0)
        add_extension(out, header, data, size);
    free(data);
    return result;
}

int rename_member(int fd, struct span *span, const char *name, struct text *headers)
{
    struct tar_header header;
    size_t length = strlen(name);

    if (length > NAME_FIELD) {
        header = (struct tar_header){.name = "././@LongLink", .type = 'L', .magic = "ustar  "};
        add_extension(headers, &header, name, length + 1);
        name += length - NAME_FIELD; /* the first bytes might end in a slash, like a directory */
    }
    while (take(fd, span, &header, TAR_BLOCK) == 0) {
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
