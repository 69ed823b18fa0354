/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/expansion.h"

#include "common/text/units.h"
#include "contrib/reshard/charset.h"

#define ALWAYS_ALLOWED ((uint64_t)256 * 1024 * 1024)

int expansion_check(const struct job *job, const struct input *input, uint64_t size,
                    struct fault *fault)
{
    double limit = (double)job->spec->max_expansion * (double)input->size + ALWAYS_ALLOWED;

    if ((double)size <= limit)
        return 0;
    return fault_input(fault,
                       "%s has %s and expands past the limit of %s: if that is right, raise "
                       "--max-expansion",
                       SHOW(input->path), size_format(input->size).text,
                       size_format((uint64_t)limit).text);
}

int expansion_open(struct expansion *expansion, struct job *job, const struct input *input,
                   const char *path, struct fault *fault)
{
    *expansion = (struct expansion){job, input, fault, .spool = spool_create(path, fault)};
    return expansion->spool ? 0 : -1;
}

int expansion_write(struct expansion *expansion, const void *bytes, size_t count)
{
    struct fault *fault = expansion->fault;

    expansion->size += count;
    expansion->failed = expansion->failed ||
                        expansion_check(expansion->job, expansion->input, expansion->size, fault) ||
                        meter_add(&expansion->job->meter, 0, fault) ||
                        spool_write(expansion->spool, bytes, count, fault);
    return expansion->failed ? -1 : 0;
}

static la_ssize_t on_write(struct archive *archive, void *data, const void *bytes, size_t count)
{
    (void)archive;
    return expansion_write(data, bytes, count) < 0 ? -1 : (la_ssize_t)count;
}

static int explain(struct expansion *expansion)
{
    if (expansion->failed)
        return -1;
    return fault_input(expansion->fault, "cannot turn %s into tar: %s",
                       SHOW(expansion->input->path), SHOW(archive_error_string(expansion->writer)));
}

int expansion_begin_member(struct expansion *expansion, struct archive_entry *entry)
{
    if (!expansion->writer) {
        if (!(expansion->writer = archive_write_new()))
            return fault_system(expansion->fault, "unpack", expansion->input->path);
        if (archive_write_set_format_pax_restricted(expansion->writer) != ARCHIVE_OK ||
            archive_write_set_bytes_per_block(expansion->writer, 0) != ARCHIVE_OK ||
            archive_write_open(expansion->writer, expansion, NULL, on_write, NULL) != ARCHIVE_OK)
            return explain(expansion);
    }
    if (!charset_header_is_good(expansion->writer, charset_write_header(expansion->writer, entry)))
        return explain(expansion);
    return 0;
}

int expansion_write_member(struct expansion *expansion, const void *bytes, size_t count)
{
    return archive_write_data(expansion->writer, bytes, count) < 0 ? explain(expansion) : 0;
}

int expansion_end_member(struct expansion *expansion)
{
    return archive_write_finish_entry(expansion->writer) != ARCHIVE_OK ? explain(expansion) : 0;
}

int expansion_finish(struct expansion *expansion, int result)
{
    expansion->failed |= result < 0; /* or closing would pad an unfinished member to its size */
    if (expansion->writer && archive_write_close(expansion->writer) != ARCHIVE_OK)
        result = explain(expansion);
    archive_write_free(expansion->writer);
    if (expansion->spool)
        job_count(expansion->job, "work_bytes", expansion->size);
    return spool_finish(expansion->spool, result, expansion->fault);
}
