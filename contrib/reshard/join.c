/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The index lists the files of one name together, and --join says how far apart in the input the
 * files of a record may be. Files further apart are different records of one name, as in shards
 * that each count from 0. The first keeps the name and the others get NAME~1, NAME~2 and so on. If
 * the input has names of that form, new names get one tilde more than any of them, and so stay
 * unique. */
#include "contrib/reshard/join.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FILES_MAX 65536
#define TEXTS_MAX ((size_t)4 * 1024 * 1024)
#define NUMBER_SIZE 21

/* Whether an input shard has had a relative symbolic link, and a renamed sample. */
struct seen {
    bool link;
    bool renaming;
};

struct joiner {
    struct context *ctx;
    join_visitor *visit;
    void *arg;
    size_t tildes;
    uint64_t same_name; /* records so far that have `name` */
    uint64_t renamed;
    uint64_t duplicates;
    char example[WARNING_SIZE]; /* of a record that was renamed */

    /* The files of one name that --join allows in one record, and their strings. */
    char name[MEMBER_NAME_MAX + 1];
    size_t count;
    size_t used;
    struct index_entry files[FILES_MAX];
    char texts[TEXTS_MAX];

    struct seen seen[]; /* for each input */
};

static const char *input_of(const struct joiner *joiner, const struct index_entry *file)
{
    return joiner->ctx->inputs.list[file->extent.input].path;
}

static int by_position(const void *left, const void *right)
{
    const struct index_entry *a = left;
    const struct index_entry *b = right;

    if (a->extent.input != b->extent.input)
        return a->extent.input < b->extent.input ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static int by_extension(const void *left, const void *right)
{
    const char *a = ((const struct index_entry *)left)->extension;
    const char *b = ((const struct index_entry *)right)->extension;
    int order = strcasecmp(a, b);

    order = order != 0 ? order : strcmp(a, b);
    return order != 0 ? order : by_position(left, right);
}

/* WebDataset treats such extensions as equal, and fails on a sample that has both. */
static bool differ_in_case(const struct index_entry *a, const struct index_entry *b)
{
    return strcasecmp(a->extension, b->extension) == 0 && strcmp(a->extension, b->extension) != 0;
}

/* Whether two files have the same extension, ignoring case. Leaves the files in input order. */
static bool has_clash(struct index_entry *files, size_t count)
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

static int report_case(struct joiner *joiner, const struct index_entry *a,
                       const struct index_entry *b, struct fault *fault)
{
    return context_react(joiner->ctx, joiner->ctx->spec->duplicates, fault,
                         "rename one, or keep both with --duplicates=warn",
                         "the record %s in %s has %s and %s, which WebDataset cannot tell apart",
                         SHOW(joiner->name), SHOW(input_of(joiner, b)), SANITIZED(a->extension, 40),
                         SANITIZED(b->extension, 40));
}

/* Chooses between two files with the same name, and leaves the winner in `kept`. */
static int choose_copy(struct joiner *joiner, struct index_entry *kept,
                       const struct index_entry *later, struct fault *fault)
{
    enum reaction reaction = joiner->ctx->spec->duplicates;

    joiner->duplicates++;
    if (kept->extent.input != later->extent.input)
        return context_react(
            joiner->ctx, reaction, fault, "if they are of different samples, leave out --join=all",
            "%s%s is in %s and again in %s", SHOW(joiner->name), SANITIZED(kept->extension, 40),
            SHOW(input_of(joiner, kept)), SHOW(input_of(joiner, later)));
    if (reaction != REACTION_IGNORE)
        context_warn(joiner->ctx, "%s%s is in %s twice, and the later copy counts, as in tar%s",
                     SHOW(joiner->name), SANITIZED(kept->extension, 40),
                     SHOW(input_of(joiner, kept)),
                     kept->streak == later->streak ? "" : "; --join=adjacent keeps both");
    *kept = *later;
    return 0;
}

static int resolve_clashes(struct joiner *joiner, struct index_entry *files, size_t *count,
                           struct fault *fault)
{
    struct index_entry *last = files;

    qsort(files, *count, sizeof(*files), by_extension);
    for (const struct index_entry *file = files + 1; file < files + *count; file++) {
        if (strcmp(last->extension, file->extension) == 0) {
            if (choose_copy(joiner, last, file, fault) < 0)
                return -1;
            continue;
        }
        if (differ_in_case(last, file) && report_case(joiner, last, file, fault) < 0)
            return -1;
        *++last = *file;
    }
    *count = (size_t)(last - files) + 1;
    qsort(files, *count, sizeof(*files), by_position);
    return 0;
}

static bool is_sample(const struct index_entry *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (files[i].is_in_sample)
            return true;
    }
    return false;
}

/* A link's target is not rewritten, so after a renaming it could name a file of another sample. */
static int check_links(struct joiner *joiner, const struct shard_record *record,
                       struct fault *fault)
{
    for (const struct index_entry *file = record->files; file < record->files + record->count;
         file++) {
        struct seen *seen = &joiner->seen[file->extent.input];
        bool is_reported = seen->link && seen->renaming;

        seen->link |= file->is_relative_link;
        seen->renaming |= record->is_renamed && record->is_sample;
        if (!is_reported && seen->link && seen->renaming &&
            context_react(joiner->ctx, joiner->ctx->spec->duplicates, fault,
                          "make it with `tar -h`, or keep the links with --duplicates=warn",
                          "%s has records that must be renamed, and symbolic links that could then "
                          "point to another sample",
                          SHOW(input_of(joiner, file))) < 0)
            return -1;
    }
    return 0;
}

static int emit_record(struct joiner *joiner, struct index_entry *files, size_t count,
                       struct fault *fault)
{
    char name[2 * MEMBER_NAME_MAX + 1 + NUMBER_SIZE];
    struct shard_record record = {.name = joiner->name,
                                  .prefix = files->prefix,
                                  .is_renamed = joiner->same_name > 0,
                                  .is_sample = is_sample(files, count),
                                  .input = files->extent.input,
                                  .position = files->position,
                                  .files = files,
                                  .count = count};

    if (has_clash(files, count) && resolve_clashes(joiner, files, &record.count, fault) < 0)
        return -1;
    if (record.is_renamed) {
        char *mark = memset(stpcpy(name, joiner->name), '~', joiner->tildes + 1);

        snprintf(mark + joiner->tildes + 1, NUMBER_SIZE, "%" PRIu64, joiner->same_name);
        record.name = name;
        joiner->renamed++;
    }
    if (record.is_renamed && record.is_sample && !*joiner->example)
        snprintf(joiner->example, sizeof(joiner->example), "%s in %s becomes %s",
                 SHOW(joiner->name), SHOW(input_of(joiner, files)), SHOW(name));
    joiner->same_name++;
    return check_links(joiner, &record, fault) < 0 ? -1
                                                   : joiner->visit(joiner->arg, &record, fault);
}

static bool same_streak(const struct index_entry *a, const struct index_entry *b)
{
    return a->extent.input == b->extent.input && a->streak == b->streak;
}

/* Two kinds of files are not joined though --join allows it: files of different shards that belong
 * to no sample, such as READMEs, and files of one shard whose extensions differ only in case. */
static bool must_stay_apart(struct joiner *joiner)
{
    struct index_entry *files = joiner->files;
    bool found = false;

    if (same_streak(files, &files[joiner->count - 1]))
        return false;
    if (files->extent.input != files[joiner->count - 1].extent.input)
        return !is_sample(files, joiner->count);
    qsort(files, joiner->count, sizeof(*files), by_extension);
    for (size_t i = 1; i < joiner->count; i++)
        found |= differ_in_case(&files[i - 1], &files[i]);
    qsort(files, joiner->count, sizeof(*files), by_position);
    return found;
}

static int emit_records(struct joiner *joiner, struct fault *fault)
{
    bool apart = joiner->count > 0 && must_stay_apart(joiner);

    for (size_t first = 0, end = 1; end <= joiner->count; end++) {
        if (end < joiner->count &&
            (!apart || same_streak(&joiner->files[first], &joiner->files[end])))
            continue;
        if (emit_record(joiner, joiner->files + first, end - first, fault) < 0)
            return -1;
        first = end;
    }
    joiner->count = joiner->used = 0;
    return 0;
}

static bool may_join(const struct joiner *joiner, const struct index_entry *file)
{
    enum join join = joiner->ctx->spec->join;

    if (join == JOIN_ADJACENT)
        return same_streak(joiner->files, file);
    return join == JOIN_ALL || joiner->files->extent.input == file->extent.input;
}

static const void *copy_text(struct joiner *joiner, const void *bytes, size_t count)
{
    joiner->used += count;
    return memcpy(joiner->texts + joiner->used - count, bytes, count);
}

static int add_file(struct joiner *joiner, struct index_entry file, struct fault *fault)
{
    bool is_new_name = strcmp(file.record, joiner->name) != 0;

    if ((is_new_name || !may_join(joiner, &file)) && emit_records(joiner, fault) < 0)
        return -1;
    if (is_new_name) {
        memcpy(joiner->name, file.record, strlen(file.record) + 1);
        joiner->same_name = 0;
    }
    if (joiner->count == FILES_MAX || joiner->used > TEXTS_MAX - SORTER_ITEM_MAX)
        return fault_input(fault,
                           "the record %s is past the limit of %d files or 4M of extensions: names "
                           "must differ before their first dot to be of different records",
                           SHOW(joiner->name), FILES_MAX);
    file.record = joiner->name;
    file.prefix = copy_text(joiner, file.prefix, strlen(file.prefix) + 1);
    file.extension = copy_text(joiner, file.extension, strlen(file.extension) + 1);
    file.key = copy_text(joiner, file.key, file.key_size);
    joiner->files[joiner->count++] = file;
    return 0;
}

static int read_index(struct joiner *joiner, struct merge *index, struct fault *fault)
{
    struct context *ctx = joiner->ctx;
    const unsigned char *item;
    size_t size;
    int result;

    for (int rank = 0; rank < ctx->size; rank++) {
        struct sorted_runs runs = {.prefix = index_prefix(&ctx->work, rank)};
        struct index_summary summary;

        if (work_file_load(runs.prefix.text, &summary, sizeof(summary), fault) < 0)
            return -1;
        runs.count = summary.runs;
        if (summary.tildes > joiner->tildes)
            joiner->tildes = summary.tildes;
        if (merge_add(index, &runs, fault) < 0)
            return -1;
    }
    while ((result = merge_next(index, &item, &size, fault)) > 0) {
        if (add_file(joiner, index_decode(item, size), fault) < 0 ||
            progress_add(&ctx->progress, 1, fault) < 0)
            return -1;
    }
    return result < 0 ? -1 : emit_records(joiner, fault);
}

int join_records(struct context *ctx, size_t memory, join_visitor *visit, void *arg,
                 struct fault *fault)
{
    struct sorted_runs scratch = {.prefix = work_dir_path(&ctx->work, "index-merged")};
    struct joiner *joiner = calloc(1, sizeof(*joiner) + ctx->inputs.count * sizeof(struct seen));

    if (!joiner)
        return fault_system(fault, "sort", "the index");
    joiner->ctx = ctx;
    joiner->visit = visit;
    joiner->arg = arg;

    struct merge *index = merge_new(&scratch, memory, &ctx->progress, fault);
    int result = index ? read_index(joiner, index, fault) : -1;

    if (result == 0 && *joiner->example && ctx->spec->duplicates != REACTION_IGNORE)
        context_warn(ctx, "records of the same name are kept apart, so %s (%" PRIu64 " in all)%s",
                     joiner->example, joiner->renamed,
                     ctx->spec->join == JOIN_ALL ? "" : "; if they are one sample, use --join=all");
    context_count(ctx, "duplicates", joiner->duplicates);
    context_count(ctx, "renamed", joiner->renamed);
    merge_free(index);
    free(joiner);
    return result;
}
