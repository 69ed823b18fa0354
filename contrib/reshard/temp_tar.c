/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/temp_tar.h"

#include "common/text/units.h"
#include "contrib/reshard/charset.h"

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

int temp_tar_write(struct temp_tar *tar, const void *bytes, size_t count)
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
    (void)archive;
    return temp_tar_write(data, bytes, count) < 0 ? -1 : (la_ssize_t)count;
}

static int archive_failure(struct temp_tar *tar)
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
            return archive_failure(tar);
    }
    if (!charset_header_is_good(tar->writer, charset_write_header(tar->writer, entry)))
        return archive_failure(tar);
    return 0;
}

int temp_tar_write_member(struct temp_tar *tar, const void *bytes, size_t count)
{
    return archive_write_data(tar->writer, bytes, count) < 0 ? archive_failure(tar) : 0;
}

int temp_tar_end_member(struct temp_tar *tar)
{
    return archive_write_finish_entry(tar->writer) != ARCHIVE_OK ? archive_failure(tar) : 0;
}

int temp_tar_finish(struct temp_tar *tar, int result)
{
    tar->failed |= result < 0; /* or closing would pad an unfinished member to its size */
    if (tar->writer && archive_write_close(tar->writer) != ARCHIVE_OK)
        result = archive_failure(tar);
    archive_write_free(tar->writer);
    if (tar->file)
        context_count(tar->ctx, "work_bytes", tar->size);
    return work_file_finish(tar->file, result, tar->fault);
}
