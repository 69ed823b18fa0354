/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/pack.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>

#include "common/os/file.h"
#include "contrib/reshard/charset.h"

#define BLOCK ((size_t)128 * 1024)
#define WRITEBACK_STEP ((uint64_t)4 * 1024 * 1024)

/* A frame of zstd (RFC 8878) may end in the low half of its content's XXH64, if a flag in its
 * header says so. The libarchive of many systems cannot be asked for that, so we add both. */
#define ZSTD_FLAGS_AT 4
#define ZSTD_FLAG_CHECKSUM 0x04

struct packer {
    struct slice_reader *reader;
    const struct sink *sink;
    struct archive *writer;
    XXH3_state_t *hash;     /* of what is written */
    XXH64_state_t *content; /* of the tar, for zstd */
    bool owes_checksum;
    uint64_t size;
    uint64_t started; /* how many of those bytes are under writeback */
    struct fault *fault;
    bool failed; /* whether `fault` has been filled in, from within a callback */
};

static int emit(struct packer *packer, const void *bytes, size_t count)
{
    if (packer->sink && file_write_all(packer->sink->fd, bytes, count) < 0)
        return fault_system(packer->fault, "write", packer->sink->path);
    packer->size += count;
    /* This starts writeback of new pages, so the final sync has little to wait for. It also frees
     * the written pages, which would otherwise push the input out of the page cache. */
    if (packer->sink && packer->size - packer->started >= WRITEBACK_STEP) {
        posix_fadvise(packer->sink->fd, 0, (off_t)packer->size, POSIX_FADV_DONTNEED);
        packer->started = packer->size;
    }
    return 0;
}

static int pack_plain(struct packer *packer)
{
    const void *block;
    ssize_t count;

    while ((count = slice_reader_read(packer->reader, &block, packer->fault)) > 0) {
        if (emit(packer, block, (size_t)count) < 0)
            return -1;
    }
    return (int)count;
}

static int emit_packed(struct packer *packer, const void *bytes, size_t count)
{
    XXH3_128bits_update(packer->hash, bytes, count);
    packer->failed = packer->failed || emit(packer, bytes, count) < 0;
    return packer->failed ? -1 : 0;
}

static la_ssize_t on_write(struct archive *archive, void *data, const void *bytes, size_t count)
{
    struct packer *packer = data;
    unsigned char start[ZSTD_FLAGS_AT + 1];
    size_t done = 0;

    if (packer->content && packer->size == 0 && count >= sizeof(start)) {
        done = sizeof(start);
        memcpy(start, bytes, done);
        packer->owes_checksum = !(start[ZSTD_FLAGS_AT] & ZSTD_FLAG_CHECKSUM);
        start[ZSTD_FLAGS_AT] |= ZSTD_FLAG_CHECKSUM;
        emit_packed(packer, start, done);
    }
    return emit_packed(packer, (const char *)bytes + done, count - done) < 0 ? -1
                                                                             : (la_ssize_t)count;
}

static int emit_zstd_checksum(struct packer *packer)
{
    uint32_t checksum = htole32((uint32_t)XXH64_digest(packer->content));

    return emit_packed(packer, &checksum, sizeof(checksum));
}

static la_ssize_t on_read(struct archive *archive, void *data, const void **block)
{
    struct packer *packer = data;
    ssize_t count = slice_reader_read(packer->reader, block, packer->fault);

    packer->failed |= count < 0;
    return count;
}

static int archive_failure(struct packer *packer, struct archive *archive)
{
    if (!packer->failed)
        error_set(&packer->fault->error, "cannot compress a shard: %s",
                  SHOW(archive_error_string(archive)));
    packer->failed = true;
    return -1;
}

static bool choose_codec(struct archive *writer, enum format format)
{
    if (format == FORMAT_ZIP)
        return archive_write_set_format_zip(writer) == ARCHIVE_OK;
    if (archive_write_set_format_raw(writer) != ARCHIVE_OK)
        return false;
    if (format == FORMAT_ZSTD)
        return archive_write_add_filter_zstd(writer) == ARCHIVE_OK;
    if (format == FORMAT_LZ4) /* blocks of 256K and not 4M, which are counted twice in memory */
        return archive_write_add_filter_lz4(writer) == ARCHIVE_OK &&
               archive_write_set_options(writer, "lz4:block-size=5") == ARCHIVE_OK;
    return archive_write_add_filter_gzip(writer) == ARCHIVE_OK &&
           archive_write_set_options(writer, "gzip:!timestamp") == ARCHIVE_OK;
}

/* To libarchive, the tar is the one file of a "raw" archive. */
static int write_stream(struct packer *packer)
{
    struct archive_entry *entry = archive_entry_new();
    const void *block;
    ssize_t count;

    if (!entry)
        return fault_system(packer->fault, "compress", "a shard");
    archive_entry_set_filetype(entry, AE_IFREG);

    int result = archive_write_header(packer->writer, entry);

    archive_entry_free(entry);
    if (result != ARCHIVE_OK)
        return archive_failure(packer, packer->writer);
    while ((count = slice_reader_read(packer->reader, &block, packer->fault)) > 0) {
        if (packer->content)
            XXH64_update(packer->content, block, (size_t)count);
        if (archive_write_data(packer->writer, block, (size_t)count) < 0)
            return archive_failure(packer, packer->writer);
    }
    return (int)count;
}

static int write_member(struct packer *packer, struct archive *tar, struct archive_entry *entry)
{
    char block[BLOCK];
    la_ssize_t count;

    if (!charset_header_is_good(packer->writer, charset_write_header(packer->writer, entry)))
        return archive_failure(packer, packer->writer);
    for (la_int64_t left = archive_entry_size(entry); left > 0; left -= count) {
        if ((count = archive_read_data(tar, block, sizeof(block))) < 0)
            return archive_failure(packer, tar);
        if (count == 0) { /* libarchive leaves out a hole that ends a sparse file */
            count = left < (la_int64_t)sizeof(block) ? left : (la_ssize_t)sizeof(block);
            memset(block, 0, (size_t)count);
        }
        if (archive_write_data(packer->writer, block, (size_t)count) < 0)
            return archive_failure(packer, packer->writer);
    }
    return 0;
}

static int write_members(struct packer *packer, struct archive *tar)
{
    struct archive_entry *entry;
    const void *block;
    int result;

    archive_read_support_format_tar(tar);
    if (archive_read_open(tar, packer, NULL, on_read, NULL) != ARCHIVE_OK)
        return archive_failure(packer, tar);
    while ((result = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF) {
        if (!charset_header_is_good(tar, result))
            return archive_failure(packer, tar);
        if (write_member(packer, tar, entry) < 0)
            return -1;
    }
    /* The reader's checksum needs the rest of the end mark. */
    return slice_reader_read(packer->reader, &block, packer->fault) < 0 ? -1 : 0;
}

static int write_zip(struct packer *packer)
{
    struct archive *tar = archive_read_new();
    int result =
        tar ? write_members(packer, tar) : fault_system(packer->fault, "compress", "a shard");

    archive_read_free(tar);
    return result;
}

static int pack_compressed(struct packer *packer, enum format format)
{
    struct archive *writer = packer->writer;

    XXH3_128bits_reset(packer->hash);
    if (packer->content)
        XXH64_reset(packer->content, 0);
    if (!choose_codec(writer, format) ||
        archive_write_set_bytes_per_block(writer, BLOCK) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(writer, 1) != ARCHIVE_OK ||
        archive_write_open(writer, packer, NULL, on_write, NULL) != ARCHIVE_OK)
        return archive_failure(packer, writer);
    packer->failed |= (format == FORMAT_ZIP ? write_zip(packer) : write_stream(packer)) < 0;
    if (archive_write_close(writer) != ARCHIVE_OK || packer->failed)
        return archive_failure(packer, writer);
    return packer->owes_checksum ? emit_zstd_checksum(packer) : 0;
}

int pack(struct slice_reader *reader, const struct slice *slice, enum format format,
         const struct sink *sink, struct shard_result *result, struct fault *fault)
{
    struct packer packer = {.reader = reader, .sink = sink, .fault = fault};
    int status;

    *result = (struct shard_result){0};
    if (slice_reader_start(reader, slice, fault) < 0)
        return -1;
    if (format == FORMAT_TAR) {
        status = pack_plain(&packer);
        result->checksum = slice_reader_checksum(reader);
    } else if (!(packer.writer = archive_write_new()) || !(packer.hash = XXH3_createState()) ||
               (format == FORMAT_ZSTD && !(packer.content = XXH64_createState()))) {
        status = fault_system(fault, "compress", "a shard");
    } else {
        status = pack_compressed(&packer, format);
        result->checksum = checksum_of(packer.hash);
    }
    result->size = packer.size;
    archive_write_free(packer.writer);
    XXH3_freeState(packer.hash);
    XXH64_freeState(packer.content);
    return status;
}
