/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The index lists the files of one name together, and --join says how far apart in the input the
 * files of a record may be. Files further apart are different records of one name, as in shards
 * that each count from 0. The first keeps the name and the others get NAME~1, NAME~2 and so on. If
 * the input has names of that form, new names get one tilde more than any of them, and so stay
 * unique. */
#include "contrib/reshard/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "contrib/reshard/spool.h"

#define FILES_MAX 65536
#define TEXTS_MAX ((size_t)4 * 1024 * 1024)
#define NUMBER_SIZE 21

/* Whether an input shard has had a relative symbolic link, and a renamed sample. */
struct seen {
    bool link;
    bool renaming;
};

struct reader {
    struct job *job;
    record_taker *take;
    void *arg;
    size_t tildes;
    struct seen *seen;
    uint64_t namesakes; /* records so far that have `name` */
    uint64_t renamed;
    uint64_t duplicates;
    char example[WARNING_SIZE]; /* of a record that was renamed */

    /* The files of one name that --join allows in one record, and their strings. */
    char name[MEMBER_NAME_MAX + 1];
    size_t count;
    size_t used;
    struct member files[FILES_MAX];
    char texts[TEXTS_MAX];
};

static const char *input_of(const struct reader *reader, const struct member *file)
{
    return reader->job->inputs.list[file->extent.input].path;
}

static int by_position(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;

    if (a->extent.input != b->extent.input)
        return a->extent.input < b->extent.input ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static int by_extension(const void *left, const void *right)
{
    const char *a = ((const struct member *)left)->extension;
    const char *b = ((const struct member *)right)->extension;
    int order = strcasecmp(a, b);

    order = order != 0 ? order : strcmp(a, b);
    return order != 0 ? order : by_position(left, right);
}

/* WebDataset treats such extensions as equal, and fails on a sample that has both. */
static bool differ_in_case(const struct member *a, const struct member *b)
{
    return strcasecmp(a->extension, b->extension) == 0 && strcmp(a->extension, b->extension) != 0;
}

/* Whether two files have the same extension, ignoring case. Leaves the files in input order. */
static bool has_clash(struct member *files, size_t count)
{
    bool found = false;

    /* Most records have a few files and no clash, and sorting those would take much of the time. */
    if (count <= 4) {
        for (size_t i = 1; i < count; i++) {
            for (size_t j = 0; j < i; j++)
                found |= strcasecmp(files[i].extension, files[j].extension) == 0;
        }
        return found;
    }
    qsort(files, count, sizeof(*files), by_extension);
    for (size_t i = 1; i < count; i++)
        found |= strcasecmp(files[i - 1].extension, files[i].extension) == 0;
    qsort(files, count, sizeof(*files), by_position);
    return found;
}

static int report_case(struct reader *reader, const struct member *a, const struct member *b,
                       struct fault *fault)
{
    return job_react(reader->job, reader->job->spec->duplicates, fault,
                     "rename one, or keep both with --duplicates=warn",
                     "the record %s in %s has %s and %s, which WebDataset cannot tell apart",
                     SHOW(reader->name), SHOW(input_of(reader, b)), SANITIZED(a->extension, 40),
                     SANITIZED(b->extension, 40));
}

/* Chooses between two files with the same name, and leaves the winner in `kept`. */
static int choose_copy(struct reader *reader, struct member *kept, const struct member *later,
                       struct fault *fault)
{
    enum reaction reaction = reader->job->spec->duplicates;

    reader->duplicates++;
    if (kept->extent.input != later->extent.input)
        return job_react(
            reader->job, reaction, fault, "if they are of different samples, leave out --join=all",
            "%s%s is in %s and again in %s", SHOW(reader->name), SANITIZED(kept->extension, 40),
            SHOW(input_of(reader, kept)), SHOW(input_of(reader, later)));
    if (reaction != REACTION_IGNORE)
        job_warn(reader->job, "%s%s is in %s twice, and the later copy counts, as in tar%s",
                 SHOW(reader->name), SANITIZED(kept->extension, 40), SHOW(input_of(reader, kept)),
                 kept->streak == later->streak ? "" : "; --join=adjacent keeps both");
    *kept = *later;
    return 0;
}

static int settle_clashes(struct reader *reader, struct member *files, size_t *count,
                          struct fault *fault)
{
    struct member *last = files;

    qsort(files, *count, sizeof(*files), by_extension);
    for (const struct member *file = files + 1; file < files + *count; file++) {
        if (strcmp(last->extension, file->extension) == 0) {
            if (choose_copy(reader, last, file, fault) < 0)
                return -1;
            continue;
        }
        if (differ_in_case(last, file) && report_case(reader, last, file, fault) < 0)
            return -1;
        *++last = *file;
    }
    *count = (size_t)(last - files) + 1;
    qsort(files, *count, sizeof(*files), by_position);
    return 0;
}

static bool is_sample(const struct member *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (files[i].is_of_sample)
            return true;
    }
    return false;
}

/* A link's target is not rewritten, so after a renaming it could name a file of another sample. */
static int check_links(struct reader *reader, const struct record *record, struct fault *fault)
{
    for (const struct member *file = record->files; file < record->files + record->count; file++) {
        struct seen *seen = &reader->seen[file->extent.input];
        bool is_reported = seen->link && seen->renaming;

        seen->link |= file->is_relative_link;
        seen->renaming |= record->is_renamed && record->is_sample;
        if (!is_reported && seen->link && seen->renaming &&
            job_react(reader->job, reader->job->spec->duplicates, fault,
                      "make it with `tar -h`, or keep the links with --duplicates=warn",
                      "%s has records that must be renamed, and symbolic links that could then "
                      "point to another sample",
                      SHOW(input_of(reader, file))) < 0)
            return -1;
    }
    return 0;
}

static int give_record(struct reader *reader, struct member *files, size_t count,
                       struct fault *fault)
{
    char name[2 * MEMBER_NAME_MAX + 1 + NUMBER_SIZE];
    struct record record = {.name = reader->name,
                            .prefix = files->prefix,
                            .is_renamed = reader->namesakes > 0,
                            .is_sample = is_sample(files, count),
                            .input = files->extent.input,
                            .position = files->position,
                            .files = files,
                            .count = count};

    if (has_clash(files, count) && settle_clashes(reader, files, &record.count, fault) < 0)
        return -1;
    if (record.is_renamed) {
        char *mark = memset(stpcpy(name, reader->name), '~', reader->tildes + 1);

        snprintf(mark + reader->tildes + 1, NUMBER_SIZE, "%" PRIu64, reader->namesakes);
        record.name = name;
        reader->renamed++;
    }
    if (record.is_renamed && record.is_sample && !*reader->example)
        snprintf(reader->example, sizeof(reader->example), "%s in %s becomes %s",
                 SHOW(reader->name), SHOW(input_of(reader, files)), SHOW(name));
    reader->namesakes++;
    return check_links(reader, &record, fault) < 0 ? -1 : reader->take(reader->arg, &record, fault);
}

static bool same_streak(const struct member *a, const struct member *b)
{
    return a->extent.input == b->extent.input && a->streak == b->streak;
}

/* Two kinds of files are not joined though --join allows it: files of different shards that belong
 * to no sample, such as READMEs, and files of one shard whose extensions differ only in case. */
static bool must_stay_apart(struct reader *reader)
{
    struct member *files = reader->files;
    bool found = false;

    if (same_streak(files, &files[reader->count - 1]))
        return false;
    if (files->extent.input != files[reader->count - 1].extent.input)
        return !is_sample(files, reader->count);
    qsort(files, reader->count, sizeof(*files), by_extension);
    for (size_t i = 1; i < reader->count; i++)
        found |= differ_in_case(&files[i - 1], &files[i]);
    qsort(files, reader->count, sizeof(*files), by_position);
    return found;
}

static int give_records(struct reader *reader, struct fault *fault)
{
    bool apart = reader->count > 0 && must_stay_apart(reader);

    for (size_t first = 0, end = 1; end <= reader->count; end++) {
        if (end < reader->count &&
            (!apart || same_streak(&reader->files[first], &reader->files[end])))
            continue;
        if (give_record(reader, reader->files + first, end - first, fault) < 0)
            return -1;
        first = end;
    }
    reader->count = reader->used = 0;
    return 0;
}

static bool may_join(const struct reader *reader, const struct member *file)
{
    enum join join = reader->job->spec->join;

    if (join == JOIN_ADJACENT)
        return same_streak(reader->files, file);
    return join == JOIN_ALL || reader->files->extent.input == file->extent.input;
}

static const void *hold(struct reader *reader, const void *bytes, size_t count)
{
    reader->used += count;
    return memcpy(reader->texts + reader->used - count, bytes, count);
}

static int add_file(struct reader *reader, struct member file, struct fault *fault)
{
    bool is_new_name = strcmp(file.record, reader->name) != 0;

    if ((is_new_name || !may_join(reader, &file)) && give_records(reader, fault) < 0)
        return -1;
    if (is_new_name) {
        memcpy(reader->name, file.record, strlen(file.record) + 1);
        reader->namesakes = 0;
    }
    if (reader->count == FILES_MAX || reader->used > TEXTS_MAX - SORTER_ITEM_MAX)
        return fault_input(fault,
                           "the record %s is past the limit of %d files or 4M of extensions: names "
                           "must differ before their first dot to be of different records",
                           SHOW(reader->name), FILES_MAX);
    file.record = reader->name;
    file.prefix = hold(reader, file.prefix, strlen(file.prefix) + 1);
    file.extension = hold(reader, file.extension, strlen(file.extension) + 1);
    file.key = hold(reader, file.key, file.key_size);
    reader->files[reader->count++] = file;
    return 0;
}

static int read_index(struct reader *reader, struct merge *index, struct fault *fault)
{
    struct job *job = reader->job;
    const unsigned char *item;
    size_t size;
    int result;

    for (int rank = 0; rank < job->size; rank++) {
        struct runs runs = {.prefix = index_prefix(&job->work, rank)};
        struct index_summary summary;

        if (spool_load(runs.prefix.text, &summary, sizeof(summary), fault) < 0)
            return -1;
        runs.count = summary.runs;
        if (summary.tildes > reader->tildes)
            reader->tildes = summary.tildes;
        if (merge_add(index, &runs, fault) < 0)
            return -1;
    }
    while ((result = merge_next(index, &item, &size, fault)) > 0) {
        if (add_file(reader, index_decode(item, size), fault) < 0 ||
            meter_add(&job->meter, 1, fault) < 0)
            return -1;
    }
    return result < 0 ? -1 : give_records(reader, fault);
}

int records_read(struct job *job, size_t memory, record_taker *take, void *arg, struct fault *fault)
{
    struct runs scratch = {.prefix = work_path(&job->work, "index-merged")};
    struct reader *reader = calloc(1, sizeof(*reader));

    if (!reader || !(reader->seen = calloc(job->inputs.count, sizeof(struct seen)))) {
        free(reader);
        return fault_system(fault, "sort", "the index");
    }
    reader->job = job;
    reader->take = take;
    reader->arg = arg;

    struct merge *index = merge_new(&scratch, memory, &job->meter, fault);
    int result = index ? read_index(reader, index, fault) : -1;

    if (result == 0 && *reader->example && job->spec->duplicates != REACTION_IGNORE)
        job_warn(job, "records of the same name are kept apart, so %s (%" PRIu64 " in all)%s",
                 reader->example, reader->renamed,
                 job->spec->join == JOIN_ALL ? "" : "; if they are one sample, use --join=all");
    job_count(job, "duplicates", reader->duplicates);
    job_count(job, "renamed", reader->renamed);
    merge_free(index);
    free(reader->seen);
    free(reader);
    return result;
}
