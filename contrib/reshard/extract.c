/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The first phase unpacks compressed input shards, and indexes where each file lies in plain
 * tar. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "contrib/reshard/charset.h"
#include "contrib/reshard/crew.h"
#include "contrib/reshard/expansion.h"
#include "contrib/reshard/index.h"
#include "contrib/reshard/links.h"
#include "contrib/reshard/name.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/unpack.h"

/* What the threads of a rank share. */
struct extraction {
    struct job *job;
    struct runs runs;
    size_t sorter_memory;
    _Atomic uint64_t tildes;
};

/* The scan of one input shard. */
struct scan {
    struct job *job;
    struct sorter *sorter;
    uint32_t input;
    enum place place;
    int fd;
    struct path label;
    struct tar *tar;
    struct links *links; /* from the first hard link on */
    uint64_t content;    /* the size of the files so far, with the holes of sparse ones */
    uint64_t metered;
    uint64_t files;
    uint64_t folders;
    uint64_t macos_files;
    uint64_t tildes;
    uint64_t streak;
    char record[MEMBER_NAME_MAX + 1]; /* of the current streak */
};

/* A streak is a run of adjacent files of one record; returns where this file's streak starts. As in
 * WebDataset, a file that belongs to no sample does not end a streak. */
static uint64_t find_streak(struct scan *scan, const char *name, uint64_t position)
{
    const char *record = record_start(name);
    size_t length = (size_t)(record_end(record) - record);

    if (strncmp(scan->record, record, length) == 0 && scan->record[length] == '\0')
        return scan->streak;
    if (name_is_of_sample(name)) {
        *(char *)mempcpy(scan->record, record, length) = '\0';
        scan->streak = position;
    }
    return position;
}

static int add_to_index(struct scan *scan, struct archive_entry *entry, uint64_t position,
                        const struct extent *extent, const struct key *key, struct fault *fault)
{
    const char *name = archive_entry_pathname(entry);
    size_t tildes = name_tildes(name);

    if (scan->job->spec->format == FORMAT_ZIP && !charset_is_utf8(name))
        return fault_input(fault,
                           "the name %s in %s is not UTF-8, which zip output needs: write tar",
                           SHOW(name), SHOW(scan->label.text));
    if (tildes > scan->tildes)
        scan->tildes = tildes;
    scan->files++;
    return index_add(scan->sorter, entry, position, find_streak(scan, name, position), extent, key,
                     fault);
}

static int read_key(const struct scan *scan, struct tar *tar, const char *name, struct key *key,
                    struct fault *fault)
{
    char text[KEY_TEXT_MAX + 1];
    ssize_t count = tar_read(tar, text, sizeof(text), fault);
    struct error error;

    if (count < 0)
        return -1;
    if (count > KEY_TEXT_MAX)
        error_set(&error, "the limit is %d bytes; choose another --key", KEY_TEXT_MAX);
    else if (key_parse(key, scan->job->spec->key_type, text, (size_t)count, &error) == 0)
        return 0;
    return fault_input(fault, "%s in %s is no key: %s", SHOW(name), SHOW(scan->label.text),
                       error.text);
}

static bool holds_key(const struct scan *scan, const char *name)
{
    const struct spec *spec = scan->job->spec;

    return spec->order == ORDER_CONTENT && strcasecmp(record_end(name), spec->key_extension) == 0;
}

static int index_file(struct scan *scan, struct archive_entry *entry, struct span *span,
                      struct fault *fault)
{
    const char *name = archive_entry_pathname(entry);
    struct key key;

    key.size = 0;
    if ((holds_key(scan, name) && read_key(scan, scan->tar, name, &key, fault) < 0) ||
        tar_span(scan->tar, span, fault) < 0)
        return -1;
    scan->content += (uint64_t)archive_entry_size(entry);
    if (expansion_check(scan->job, &scan->job->inputs.list[scan->input], scan->content, fault) < 0)
        return -1;
    return add_to_index(scan, entry, span->offset,
                        &(struct extent){*span, scan->input, scan->place}, &key, fault);
}

static int index_link(struct scan *scan, struct archive_entry *link, struct span *span,
                      struct fault *fault)
{
    const char *name = archive_entry_pathname(link);
    struct extent copy = {.input = scan->input, .place = PLACE_LINKS};
    struct key key = {0};

    if (!scan->links)
        scan->links = links_open(scan->job, scan->input, scan->fd, scan->label.text, fault);
    if (!scan->links || tar_span(scan->tar, span, fault) < 0 ||
        links_copy(scan->links, link, span->offset, &copy.span) < 0)
        return -1;
    if (holds_key(scan, name)) {
        struct archive_entry *entry;
        struct tar *target = links_follow(scan->links, link, span->offset, &entry);
        int result = target ? read_key(scan, target, name, &key, fault) : -1;

        tar_close(target);
        if (result < 0)
            return -1;
    }
    return add_to_index(scan, link, span->offset, &copy, &key, fault);
}

static int index_entry(struct scan *scan, struct archive_entry *entry, struct span *span,
                       struct fault *fault)
{
    const char *name = archive_entry_pathname(entry);
    const char *link = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);

    if (strlen(name) > MEMBER_NAME_MAX)
        return fault_input(fault, "the name %s in %s is too long: the limit is %d bytes",
                           SANITIZED(name, 40), SHOW(scan->label.text), MEMBER_NAME_MAX);
    if (type == AE_IFDIR && !link)
        scan->folders++;
    else if (name_is_of_macos(name))
        scan->macos_files++;
    else if (link || type == AE_IFREG || type == AE_IFLNK)
        return (link ? index_link : index_file)(scan, entry, span, fault);
    else
        job_warn(scan->job, "%s in %s is a device or a pipe, and is left out", SHOW(name),
                 SHOW(scan->label.text));
    return tar_span(scan->tar, span, fault);
}

/* For a compressed shard, unpacking has reported the progress already. */
static int reach(struct scan *scan, uint64_t offset, struct fault *fault)
{
    uint64_t step = scan->place == PLACE_INPUT ? offset - scan->metered : 0;

    scan->metered = offset;
    return meter_add(&scan->job->meter, step, fault);
}

/* A tar truncated between two members looks the same as one whose writer was never closed. */
static int accept_open_end(const struct scan *scan, uint64_t size, struct fault *fault)
{
    bool aborts = scan->job->spec->missing == REACTION_ABORT;

    return job_react(scan->job, aborts ? REACTION_ABORT : REACTION_WARN, fault,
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
        if ((result = index_entry(scan, entry, &span, fault)) < 0 ||
            (result = reach(scan, span.offset, fault)) < 0)
            break;
    }
    if (result == 0 && !tar_has_end_mark(scan->tar))
        result = accept_open_end(scan, span.offset + span.length, fault);
    tar_close(scan->tar);
    return links_finish(scan->links, result);
}

/* Opens the shard as plain tar, unpacking it first if it is compressed. */
static int open_plain(struct scan *scan, const struct input *input, struct fault *fault)
{
    unsigned char magic[FORMAT_MAGIC_SIZE] = {0};

    snprintf(scan->label.text, sizeof(scan->label.text), "%s", input->path);
    if ((scan->fd = input_open(input, fault)) < 0)
        return -1;
    if (pread(scan->fd, magic, sizeof(magic), 0) < 0)
        return fault_system(fault, "read", input->path);

    enum format format = format_detect(magic);

    if (format == FORMAT_TAR)
        return 0;

    struct path path = index_place(&scan->job->work, scan->input, PLACE_UNPACKED);

    if (unpack(scan->job, input, scan->fd, format, path.text, fault) < 0)
        return -1;
    close(scan->fd);
    snprintf(scan->label.text, sizeof(scan->label.text), "%s (unpacked)", input->path);
    scan->place = PLACE_UNPACKED;
    scan->fd = open(path.text, O_RDONLY | O_CLOEXEC);
    return scan->fd < 0 ? fault_system(fault, "read", path.text) : 0;
}

static int extract_shard(struct extraction *extraction, struct sorter *sorter, uint32_t number,
                         struct fault *fault)
{
    struct job *job = extraction->job;
    const struct input *input = &job->inputs.list[number];
    struct scan scan = {.job = job, .sorter = sorter, .input = number, .place = PLACE_INPUT};
    int result = open_plain(&scan, input, fault) < 0 ? -1 : index_tar(&scan, fault);

    if (scan.fd >= 0)
        close(scan.fd);
    job_count(job, "shards", 1);
    job_count(job, "bytes", input->size);
    job_count(job, "files", scan.files);
    job_count(job, "folders", scan.folders);
    job_count(job, "macos_files", scan.macos_files);
    for (uint64_t most = extraction->tildes; most < scan.tildes;)
        atomic_compare_exchange_weak(&extraction->tildes, &most, scan.tildes);
    return result < 0 ? -1 : reach(&scan, input->size, fault);
}

static int work(struct crew *crew, void *arg, struct fault *fault)
{
    struct extraction *extraction = arg;
    struct sorter *sorter = sorter_new(&extraction->runs, extraction->sorter_memory, fault);
    int result = sorter ? 0 : -1;

    for (uint64_t input; result == 0 && crew_next(crew, &input);)
        result = extract_shard(extraction, sorter, (uint32_t)input, fault);
    if (result == 0)
        result = sorter_flush(sorter, fault);
    sorter_free(sorter);
    return result;
}

static struct share find_share(const struct job *job)
{
    struct share share = {0};

    for (size_t i = 0; i < job->inputs.count; i++)
        share.total += job->inputs.list[i].size;
    for (size_t i = 0; i < job->inputs.count; i++)
        job_share(job, &share, job->inputs.list[i].size);
    return share;
}

static uint64_t largest_zip(const struct job *job)
{
    uint64_t largest = 0;

    for (size_t i = 0; i < job->inputs.count; i++) {
        const struct input *input = &job->inputs.list[i];
        enum format format;

        if (format_suffix(input->path, &format) && format == FORMAT_ZIP && input->size > largest)
            largest = input->size;
    }
    return largest;
}

int extract_run(struct job *job, struct fault *fault)
{
    struct share share = find_share(job);
    struct allotment allotment = budget_allot(&job->budget, share.count, largest_zip(job));
    struct extraction extraction = {
        .job = job,
        .runs = {.prefix = index_prefix(&job->work, job->rank)},
        .sorter_memory = allotment.sorting,
    };

    meter_start(&job->meter, "extract", share.size);
    if (crew_run(allotment.threads, share.first, share.first + share.count, work, &extraction,
                 &job->meter, fault) < 0)
        return -1;
    job_count(job, "threads", allotment.threads);
    job_count(job, "work_bytes", 0);
    job_count(job, "index_runs", extraction.runs.count);

    struct index_summary summary = {extraction.runs.count, extraction.tildes};

    return spool_save(extraction.runs.prefix.text, &summary, sizeof(summary), fault);
}
