/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/temp_tar.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "common/text/units.h"
#include "contrib/reshard/charset.h"

#define BLOCK ((size_t)128 * 1024)
#define ALWAYS_ALLOWED ((uint64_t)256 * 1024 * 1024)

int temp_tar_check_size(const struct context *ctx, const struct input *input, uint64_t size,
                        struct fault *fault)
{
    double limit = (double)ctx->spec->max_expansion * (double)input->size + ALWAYS_ALLOWED;

    if ((double)size <= limit)
        return 0;
    return fault_input(fault,
                       "%s has %s and expands past the limit of %s: if that is right, raise "
                       "--max-expansion",
                       SHOW(input->path), size_format(input->size).text,
                       size_format((uint64_t)limit).text);
}

int temp_tar_open(struct temp_tar *tar, struct context *ctx, const struct input *input,
                  const char *path, struct fault *fault)
{
    *tar = (struct temp_tar){ctx, input, fault, .file = work_file_create(path, fault)};
    return tar->file ? 0 : -1;
}

static int append(struct temp_tar *tar, const void *bytes, size_t count)
{
    struct fault *fault = tar->fault;

    tar->size += count;
    tar->failed = tar->failed || temp_tar_check_size(tar->ctx, tar->input, tar->size, fault) ||
                  progress_add(&tar->ctx->progress, 0, fault) ||
                  work_file_write(tar->file, bytes, count, fault);
    return tar->failed ? -1 : 0;
}

static la_ssize_t on_write(struct archive *archive, void *data, const void *bytes, size_t count)
{
    return append(data, bytes, count) < 0 ? -1 : (la_ssize_t)count;
}

static int write_failure(struct temp_tar *tar)
{
    if (tar->failed)
        return -1;
    return fault_input(tar->fault, "cannot turn %s into tar: %s", SHOW(tar->input->path),
                       SHOW(archive_error_string(tar->writer)));
}

int temp_tar_begin_member(struct temp_tar *tar, struct archive_entry *entry)
{
    if (!tar->writer) {
        if (!(tar->writer = archive_write_new()))
            return fault_system(tar->fault, "unpack", tar->input->path);
        if (archive_write_set_format_pax_restricted(tar->writer) != ARCHIVE_OK ||
            archive_write_set_bytes_per_block(tar->writer, 0) != ARCHIVE_OK ||
            archive_write_open(tar->writer, tar, NULL, on_write, NULL) != ARCHIVE_OK)
            return write_failure(tar);
    }
    if (!charset_header_is_good(tar->writer, charset_write_header(tar->writer, entry)))
        return write_failure(tar);
    return 0;
}

int temp_tar_write_member(struct temp_tar *tar, const void *bytes, size_t count)
{
    return archive_write_data(tar->writer, bytes, count) < 0 ? write_failure(tar) : 0;
}

int temp_tar_end_member(struct temp_tar *tar)
{
    return archive_write_finish_entry(tar->writer) != ARCHIVE_OK ? write_failure(tar) : 0;
}

int temp_tar_finish(struct temp_tar *tar, int result)
{
    tar->failed |= result < 0; /* or closing would pad an unfinished member to its size */
    if (tar->writer && archive_write_close(tar->writer) != ARCHIVE_OK)
        result = write_failure(tar);
    archive_write_free(tar->writer);
    if (tar->file)
        context_count(tar->ctx, "work_bytes", tar->size);
    return work_file_finish(tar->file, result, tar->fault);
}

struct unpacker {
    struct temp_tar out;
    int fd;
    uint64_t reported;
    char block[BLOCK];
};

/* Reports the input as read up to `offset`. */
static int report_offset(struct unpacker *unpacker, int64_t offset)
{
    uint64_t step =
        offset > (int64_t)unpacker->reported ? (uint64_t)offset - unpacker->reported : 0;

    unpacker->reported += step;
    return progress_add(&unpacker->out.ctx->progress, step, unpacker->out.fault);
}

static int damaged(const struct unpacker *unpacker, int64_t offset, const char *reason)
{
    const struct input *input = unpacker->out.input;

    if (reason && (strcasestr(reason, "truncated") || strstr(reason, "unexpected end") ||
                   strstr(reason, "No progress is possible")))
        return fault_input(unpacker->out.fault,
                           "%s is truncated at byte %" PRIu64 ": fetch or make it again",
                           SHOW(input->path), input->size);
    return fault_input(unpacker->out.fault,
                       "%s is corrupt at or before byte %" PRId64 " (%s): fetch or make it again",
                       SHOW(input->path), offset, reason ? SHOW(reason) : "bad data");
}

/* Through zlib, since libarchive does not check the CRC of gzip. */
static int unpack_gzip(struct unpacker *unpacker)
{
    gzFile file = gzdopen(dup(unpacker->fd), "r");
    int result = 0;
    int count;
    int code;

    if (!file)
        return fault_system(unpacker->out.fault, "read", unpacker->out.input->path);
    gzbuffer(file, BLOCK / 2);
    while (result == 0 && (count = gzread(file, unpacker->block, BLOCK)) > 0) {
        result = append(&unpacker->out, unpacker->block, (size_t)count);
        if (result == 0)
            result = report_offset(unpacker, gzoffset(file));
    }

    const char *message = gzerror(file, &code);
    const char *reason = strchr(message, ' '); /* past zlib's name for the file */

    if (result == 0 && code == Z_ERRNO)
        result = fault_system(unpacker->out.fault, "read", unpacker->out.input->path);
    else if (result == 0 && code != Z_OK)
        result = damaged(unpacker, lseek(unpacker->fd, 0, SEEK_CUR), reason ? reason + 1 : NULL);
    gzclose(file);
    return result;
}

static int read_failure(const struct unpacker *unpacker, struct archive *reader)
{
    if (archive_errno(reader) == EIO || archive_errno(reader) == ENOMEM) {
        errno = archive_errno(reader);
        return fault_system(unpacker->out.fault, "read", unpacker->out.input->path);
    }
    return damaged(unpacker, lseek(unpacker->fd, 0, SEEK_CUR), archive_error_string(reader));
}

/* Passes the data of the reader's current entry to `write`. */
static int copy_data(struct unpacker *unpacker, struct archive *reader,
                     int (*write)(struct temp_tar *, const void *, size_t))
{
    la_ssize_t count;

    while ((count = archive_read_data(reader, unpacker->block, BLOCK)) > 0) {
        if (write(&unpacker->out, unpacker->block, (size_t)count) < 0 ||
            report_offset(unpacker, archive_filter_bytes(reader, -1)) < 0)
            return -1;
    }
    return count < 0 ? read_failure(unpacker, reader) : 0;
}

static int unpack_stream(struct unpacker *unpacker, struct archive *reader)
{
    struct archive_entry *entry;

    archive_read_support_filter_zstd(reader);
    archive_read_support_filter_lz4(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_format_raw(reader);
    if (archive_read_open_fd(reader, unpacker->fd, BLOCK) != ARCHIVE_OK ||
        archive_read_next_header(reader, &entry) != ARCHIVE_OK)
        return read_failure(unpacker, reader);
    return copy_data(unpacker, reader, append);
}

static int unpack_member(struct unpacker *unpacker, struct archive *reader,
                         struct archive_entry *entry)
{
    if (archive_entry_is_encrypted(entry))
        return fault_input(unpacker->out.fault, "%s is encrypted: make it without a password",
                           SHOW(unpacker->out.input->path));
    if (temp_tar_begin_member(&unpacker->out, entry) < 0 ||
        copy_data(unpacker, reader, temp_tar_write_member) < 0)
        return -1;
    return temp_tar_end_member(&unpacker->out);
}

/* An empty zip is only an end-of-directory marker, which is too short for libarchive. */
static bool is_empty_zip(const struct unpacker *unpacker)
{
    static const char empty[22] = "PK\x05\x06";
    char bytes[sizeof(empty) + 1];

    return pread(unpacker->fd, bytes, sizeof(bytes), 0) == sizeof(empty) &&
           memcmp(bytes, empty, sizeof(empty)) == 0;
}

static int unpack_zip(struct unpacker *unpacker, struct archive *reader)
{
    static const char empty_tar[1024];
    struct archive_entry *entry;
    int result;

    if (is_empty_zip(unpacker))
        return append(&unpacker->out, empty_tar, sizeof(empty_tar));
    /* Only the directory at the end has the modes. A zip without one has been cut short. */
    archive_read_support_format_zip_seekable(reader);
    if (archive_read_open_fd(reader, unpacker->fd, BLOCK) != ARCHIVE_OK)
        return archive_errno(reader) == EIO ? read_failure(unpacker, reader)
                                            : damaged(unpacker, 0, "truncated");
    while ((result = charset_read_zip_header(reader, &entry)) != ARCHIVE_EOF) {
        if (!charset_header_is_good(reader, result) || !archive_entry_pathname(entry))
            return read_failure(unpacker, reader);
        if (unpack_member(unpacker, reader, entry) < 0)
            return -1;
    }
    return unpacker->out.writer ? 0 : append(&unpacker->out, empty_tar, sizeof(empty_tar));
}

static int unpack_as(struct unpacker *unpacker, enum format format)
{
    if (format == FORMAT_GZIP)
        return unpack_gzip(unpacker);

    struct archive *reader = archive_read_new();

    if (!reader)
        return fault_system(unpacker->out.fault, "read", unpacker->out.input->path);

    int result = (format == FORMAT_ZIP ? unpack_zip : unpack_stream)(unpacker, reader);

    archive_read_free(reader);
    return result;
}

int temp_tar_unpack(struct context *ctx, const struct input *input, int fd, enum format format,
                    const char *path, struct fault *fault)
{
    struct unpacker unpacker = {.fd = fd};
    int result = temp_tar_open(&unpacker.out, ctx, input, path, fault);

    if (result == 0)
        result = unpack_as(&unpacker, format);
    if (result == 0)
        result = report_offset(&unpacker, (int64_t)input->size);
    return temp_tar_finish(&unpacker.out, result);
}
