/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The first phase unpacks compressed input shards, and indexes where each file lies in plain
 * tar. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "contrib/reshard/charset.h"
#include "contrib/reshard/hard_links.h"
#include "contrib/reshard/index.h"
#include "contrib/reshard/member_name.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/temp_tar.h"
#include "contrib/reshard/thread_pool.h"

/* What the threads of a rank share. */
struct extract_phase {
    struct context *ctx;
    struct sorted_runs runs;
    size_t sorter_memory;
    _Atomic uint64_t tildes;
};

/* The scan of one input shard. */
struct scan {
    struct context *ctx;
    struct sorter *sorter;
    uint32_t input;
    enum place place;
    int fd;
    struct path label;
    struct tar *tar;
    struct hard_links *links; /* from the first hard link on */
    uint64_t content;         /* the size of the files so far, with the holes of sparse ones */
    uint64_t reported;
    uint64_t files;
    uint64_t dirs;
    uint64_t macos_files;
    uint64_t tildes;
    uint64_t streak;
    char record[MEMBER_NAME_MAX + 1]; /* of the current streak */
};

/* A streak is a run of adjacent files of one record; returns where this file's streak starts. As in
 * WebDataset, a file that belongs to no sample does not end a streak. */
static uint64_t find_streak(struct scan *scan, const char *name, uint64_t position)
{
    const char *record = member_record_start(name);
    size_t length = (size_t)(member_record_end(record) - record);

    if (strncmp(scan->record, record, length) == 0 && scan->record[length] == '\0')
        return scan->streak;
    if (member_is_in_sample(name)) {
        *(char *)mempcpy(scan->record, record, length) = '\0';
        scan->streak = position;
    }
    return position;
}

static int add_to_index(struct scan *scan, struct archive_entry *entry, uint64_t position,
                        const struct extent *extent, const struct sort_key *key,
                        struct fault *fault)
{
    const char *name = archive_entry_pathname(entry);
    size_t tildes = member_count_tildes(name);

    if (scan->ctx->spec->format == FORMAT_ZIP && !charset_is_utf8(name))
        return fault_input(fault,
                           "the name %s in %s is not UTF-8, which zip output needs: write tar",
                           SHOW(name), SHOW(scan->label.text));
    if (tildes > scan->tildes)
        scan->tildes = tildes;
    scan->files++;
    return index_add(scan->sorter, entry, position, find_streak(scan, name, position), extent, key,
                     fault);
}

static int read_key(const struct scan *scan, struct tar *tar, const char *name,
                    struct sort_key *key, struct fault *fault)
{
    char text[KEY_TEXT_MAX + 1];
    ssize_t count = tar_read(tar, text, sizeof(text), fault);
    struct error error;

    if (count < 0)
        return -1;
    if (count > KEY_TEXT_MAX)
        error_set(&error, "the limit is %d bytes; choose another --key", KEY_TEXT_MAX);
    else if (sort_key_parse(key, scan->ctx->spec->key_type, text, (size_t)count, &error) == 0)
        return 0;
    return fault_input(fault, "%s in %s is no key: %s", SHOW(name), SHOW(scan->label.text),
                       error.text);
}

static bool holds_key(const struct scan *scan, const char *name)
{
    const struct spec *spec = scan->ctx->spec;

    return spec->order == ORDER_CONTENT &&
           strcasecmp(member_record_end(name), spec->key_extension) == 0;
}

static int index_file(struct scan *scan, struct archive_entry *entry, struct span *span,
                      struct fault *fault)
{
    const char *name = archive_entry_pathname(entry);
    struct sort_key key;

    key.size = 0;
    if ((holds_key(scan, name) && read_key(scan, scan->tar, name, &key, fault) < 0) ||
        tar_span(scan->tar, span, fault) < 0)
        return -1;
    scan->content += (uint64_t)archive_entry_size(entry);
    if (temp_tar_check_size(scan->ctx, &scan->ctx->inputs.list[scan->input], scan->content, fault) <
        0)
        return -1;
    return add_to_index(scan, entry, span->offset,
                        &(struct extent){*span, scan->input, scan->place}, &key, fault);
}

static int index_link(struct scan *scan, struct archive_entry *link, struct span *span,
                      struct fault *fault)
{
    const char *name = archive_entry_pathname(link);
    struct extent copy = {.input = scan->input, .place = PLACE_LINKS};
    struct sort_key key = {0};

    if (!scan->links)
        scan->links = hard_links_open(scan->ctx, scan->input, scan->fd, scan->label.text, fault);
    if (!scan->links || tar_span(scan->tar, span, fault) < 0 ||
        hard_links_copy(scan->links, link, span->offset, &copy.span) < 0)
        return -1;
    if (holds_key(scan, name)) {
        struct archive_entry *entry;
        struct tar *target = hard_links_follow(scan->links, link, span->offset, &entry);
        int result = target ? read_key(scan, target, name, &key, fault) : -1;

        tar_close(target);
        if (result < 0)
            return -1;
    }
    return add_to_index(scan, link, span->offset, &copy, &key, fault);
}

static int scan_entry(struct scan *scan, struct archive_entry *entry, struct span *span,
                      struct fault *fault)
{
    const char *name = archive_entry_pathname(entry);
    const char *link = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);

    if (strlen(name) > MEMBER_NAME_MAX)
        return fault_input(fault, "the name %s in %s is too long: the limit is %d bytes",
                           SANITIZED(name, 40), SHOW(scan->label.text), MEMBER_NAME_MAX);
    if (type == AE_IFDIR && !link)
        scan->dirs++;
    else if (member_is_macos_file(name))
        scan->macos_files++;
    else if (link || type == AE_IFREG || type == AE_IFLNK)
        return (link ? index_link : index_file)(scan, entry, span, fault);
    else
        context_warn(scan->ctx, "%s in %s is a device or a pipe, and is left out", SHOW(name),
                     SHOW(scan->label.text));
    return tar_span(scan->tar, span, fault);
}

/* For a compressed shard, unpacking has reported the progress already. */
static int report_offset(struct scan *scan, uint64_t offset, struct fault *fault)
{
    uint64_t step = scan->place == PLACE_INPUT ? offset - scan->reported : 0;

    scan->reported = offset;
    return progress_add(&scan->ctx->progress, step, fault);
}

/* A tar truncated between two members looks the same as one whose writer was never closed. */
static int accept_open_end(const struct scan *scan, uint64_t size, struct fault *fault)
{
    bool aborts = scan->ctx->spec->missing == REACTION_ABORT;

    return context_react(scan->ctx, aborts ? REACTION_ABORT : REACTION_WARN, fault,
                         "if no file is lost, --missing=warn reads it",
                         "%s has no end mark at byte %" PRIu64
                         ", so it was cut between two files or its writer was not closed",
                         SHOW(scan->label.text), size);
}

static int index_tar(struct scan *scan, struct fault *fault)
{
    struct archive_entry *entry;
    struct span span = {0};
    int result;

    if (!(scan->tar = tar_open(scan->fd, 0, scan->label.text, fault)))
        return -1;
    while ((result = tar_next(scan->tar, &entry, fault)) > 0) {
        if ((result = scan_entry(scan, entry, &span, fault)) < 0 ||
            (result = report_offset(scan, span.offset, fault)) < 0)
            break;
    }
    if (result == 0 && !tar_has_end_mark(scan->tar))
        result = accept_open_end(scan, span.offset + span.length, fault);
    tar_close(scan->tar);
    return hard_links_finish(scan->links, result);
}

/* Opens the shard as plain tar, unpacking it first if it is compressed. */
static int open_plain(struct scan *scan, const struct input *input, struct fault *fault)
{
    unsigned char magic[FORMAT_MAGIC_SIZE] = {0};

    scan->label = path_format("%s", input->path);
    if ((scan->fd = inputs_open(input, fault)) < 0)
        return -1;
    if (pread(scan->fd, magic, sizeof(magic), 0) < 0)
        return fault_system(fault, "read", input->path);

    enum format format = format_detect(magic);

    if (format == FORMAT_TAR)
        return 0;

    struct path path = index_place(&scan->ctx->work, scan->input, PLACE_UNPACKED);

    if (temp_tar_unpack(scan->ctx, input, scan->fd, format, path.text, fault) < 0)
        return -1;
    close(scan->fd);
    scan->label = path_format("%s (unpacked)", input->path);
    scan->place = PLACE_UNPACKED;
    scan->fd = open(path.text, O_RDONLY | O_CLOEXEC);
    return scan->fd < 0 ? fault_system(fault, "read", path.text) : 0;
}

static int extract_shard(struct extract_phase *phase, struct sorter *sorter, uint32_t number,
                         struct fault *fault)
{
    struct context *ctx = phase->ctx;
    const struct input *input = &ctx->inputs.list[number];
    struct scan scan = {.ctx = ctx, .sorter = sorter, .input = number, .place = PLACE_INPUT};
    int result = open_plain(&scan, input, fault) < 0 ? -1 : index_tar(&scan, fault);

    file_close(scan.fd);
    context_count(ctx, "shards", 1);
    context_count(ctx, "bytes", input->size);
    context_count(ctx, "files", scan.files);
    context_count(ctx, "folders", scan.dirs);
    context_count(ctx, "macos_files", scan.macos_files);
    for (uint64_t most = phase->tildes; most < scan.tildes;)
        atomic_compare_exchange_weak(&phase->tildes, &most, scan.tildes);
    return result < 0 ? -1 : report_offset(&scan, input->size, fault);
}

static int extract_thread(struct thread_pool *pool, void *arg, struct fault *fault)
{
    struct extract_phase *phase = arg;
    struct sorter *sorter = sorter_new(&phase->runs, phase->sorter_memory, fault);
    int result = sorter ? 0 : -1;

    for (uint64_t input; result == 0 && thread_pool_next(pool, &input);)
        result = extract_shard(phase, sorter, (uint32_t)input, fault);
    return sorter_finish(sorter, result, fault);
}

static struct share find_share(const struct context *ctx)
{
    struct share share = {0};

    for (size_t i = 0; i < ctx->inputs.count; i++)
        share.total += ctx->inputs.list[i].size;
    for (size_t i = 0; i < ctx->inputs.count; i++)
        context_share(ctx, &share, ctx->inputs.list[i].size);
    return share;
}

static uint64_t largest_zip(const struct context *ctx)
{
    uint64_t largest = 0;

    for (size_t i = 0; i < ctx->inputs.count; i++) {
        const struct input *input = &ctx->inputs.list[i];
        enum format format;

        if (format_suffix(input->path, &format) && format == FORMAT_ZIP && input->size > largest)
            largest = input->size;
    }
    return largest;
}

int phase_extract(struct context *ctx, struct fault *fault)
{
    struct share share = find_share(ctx);
    struct thread_limits per_thread =
        rank_limits_divide(&ctx->limits, share.count, largest_zip(ctx));
    struct extract_phase phase = {
        .ctx = ctx,
        .runs = {.prefix = index_prefix(&ctx->work, ctx->rank)},
        .sorter_memory = per_thread.sorting,
    };

    progress_start(&ctx->progress, "extract", share.size);
    if (thread_pool_run(ctx, &share, per_thread.threads, extract_thread, &phase, fault) < 0)
        return -1;
    context_count(ctx, "threads", per_thread.threads);
    context_count(ctx, "work_bytes", 0);
    context_count(ctx, "index_runs", phase.runs.count);

    struct index_summary summary = {phase.runs.count, phase.tildes};

    return work_file_save(phase.runs.prefix.text, &summary, sizeof(summary), fault);
}
