/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The second phase. The index comes in order of name, which brings each record's files together,
 * from whatever shards. Each record gets its key, and a second sort puts them in the final order.
 */
#include <stdlib.h>
#include <string.h>

#include "contrib/reshard/phases.h"
#include "contrib/reshard/plan.h"
#include "contrib/reshard/spool.h"

#define RECORD_FILES_MAX 65536

struct part {
    uint64_t position;
    struct extent extent;
};

/* The record whose files are being collected. */
struct record {
    char name[MEMBER_NAME_MAX + 1];
    char extension[MEMBER_NAME_MAX + 1]; /* of its latest file */
    struct key key;
    size_t count;
    struct part parts[RECORD_FILES_MAX];
};

struct sorting {
    struct job *job;
    struct record *record;
    struct sorter *sorter;
    uint64_t records;
    uint64_t size;
    uint64_t duplicates;
    uint64_t without_key;
    uint64_t not_in_map;
};

static const char *input_of(const struct sorting *sorting, const struct extent *extent)
{
    return sorting->job->inputs.list[extent->input].path;
}

static int by_position(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    if (a->extent.input != b->extent.input)
        return a->extent.input < b->extent.input ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Puts the files in the input's order, and joins neighbours. Returns their size. */
static uint64_t join_parts(struct record *record)
{
    struct part *last = record->parts;
    uint64_t size = last->extent.span.length;

    for (size_t i = 1; i < record->count; i++)
        size += record->parts[i].extent.span.length;
    qsort(record->parts, record->count, sizeof(struct part), by_position);
    for (size_t i = 1; i < record->count; i++) {
        const struct extent *next = &record->parts[i].extent;

        if (!extent_join(&last->extent, next))
            *++last = record->parts[i];
    }
    record->count = (size_t)(last - record->parts) + 1;
    return size;
}

static void make_key(struct record *record, const struct spec *spec)
{
    struct key *key = &record->key;

    if (spec->order == ORDER_SHUFFLE) {
        key_shuffled(key, record->name, spec->seed);
    } else if (spec->order == ORDER_MD5) {
        key_md5(key, record->name);
    } else if (spec->order == ORDER_NONE) {
        unsigned char *end = key_put_number(key->bytes, record->parts[0].extent.input);

        key->size = (size_t)(key_put_number(end, record->parts[0].position) - key->bytes);
    }
}

/* Writes what the record is sorted by, and returns the end of that. Its number is its place by
 * name, which settles ties. Those without a key come last in either direction. */
static unsigned char *put_rank(unsigned char *out, const struct sorting *sorting, uint32_t group)
{
    const struct key *key = &sorting->record->key;
    unsigned char *start = key_put_number(out, 2 * (uint64_t)group + (key->size == 0));
    unsigned char *end = key_put_number(mempcpy(start, key->bytes, key->size), sorting->records);

    for (unsigned char *at = start; sorting->job->spec->descending && at < end; at++)
        *at = (unsigned char)~*at;
    return end;
}

static int check_missing(struct sorting *sorting, uint32_t group, struct fault *fault)
{
    const struct record *record = sorting->record;
    const char *input = input_of(sorting, &record->parts[0].extent);
    struct job *job = sorting->job;
    const struct spec *spec = job->spec;

    if (spec->order == ORDER_CONTENT && record->key.size == 0) {
        sorting->without_key++;
        if (job_react(job, spec->missing, fault, "--missing=warn puts such records last",
                      "the record %s in %s has no file %s", SHOW(record->name), SHOW(input),
                      SHOW(spec->key_extension)) < 0)
            return -1;
    }
    if (!job->keymap || group < keymap_groups(job->keymap))
        return 0;
    sorting->not_in_map++;
    return job_react(job, spec->missing, fault, "--missing=warn sends such records to --output",
                     "the record %s in %s is not in the key map", SHOW(record->name), SHOW(input));
}

static int end_record(struct sorting *sorting, struct fault *fault)
{
    struct record *record = sorting->record;
    unsigned char item[SORTER_ITEM_MAX];

    if (record->count == 0)
        return 0;

    uint32_t group = keymap_find(sorting->job->keymap, record->name);
    uint64_t size = join_parts(record);

    if (check_missing(sorting, group, fault) < 0)
        return -1;
    make_key(record, sorting->job->spec);

    unsigned char *rest = put_rank(item, sorting, group);

    for (size_t i = 0; i < record->count; i++) {
        struct piece piece = {record->parts[i].extent, i == 0 ? size : 0, group};
        unsigned char *end = mempcpy(key_put_number(rest, i), &piece, sizeof(piece));

        if (sorter_add(sorting->sorter, item, (size_t)(end - item), fault) < 0)
            return -1;
    }
    sorting->records++;
    sorting->size += size;
    record->count = 0;
    record->key.size = 0;
    return 0;
}

static int add_member(struct sorting *sorting, const struct member *member, struct fault *fault)
{
    struct record *record = sorting->record;

    if (strcmp(member->record, record->name) != 0 && end_record(sorting, fault) < 0)
        return -1;
    if (record->count > 0 && strcmp(member->extension, record->extension) == 0) {
        sorting->duplicates++;
        return job_react(sorting->job, sorting->job->spec->duplicates, fault,
                         "--duplicates=warn keeps the first", "%s%s is in %s and again in %s",
                         SHOW(member->record), HARMLESS(member->extension, 40),
                         SHOW(input_of(sorting, &record->parts[record->count - 1].extent)),
                         SHOW(input_of(sorting, &member->extent)));
    }
    if (record->count == RECORD_FILES_MAX)
        return fault_input(fault,
                           "the record %s has more than %d files, which is the limit: names must "
                           "differ before their first dot to be of different records",
                           SHOW(record->name), RECORD_FILES_MAX);
    memcpy(record->name, member->record, strlen(member->record) + 1);
    memcpy(record->extension, member->extension, strlen(member->extension) + 1);
    if (member->key_size > 0) {
        memcpy(record->key.bytes, member->key, member->key_size);
        record->key.size = member->key_size;
    }
    record->parts[record->count++] = (struct part){member->position, member->extent};
    return 0;
}

static int collect_records(struct sorting *sorting, struct merge *index, struct fault *fault)
{
    struct job *job = sorting->job;
    const unsigned char *item;
    size_t size;
    int result;

    for (int rank = 0; rank < job->size; rank++) {
        struct runs runs = {.prefix = index_prefix(&job->work, rank)};

        if (runs_load(&runs, fault) < 0 || merge_add(index, &runs, fault) < 0)
            return -1;
    }
    while ((result = merge_next(index, &item, &size, fault)) > 0) {
        struct member member = index_decode(item, size);

        if (add_member(sorting, &member, fault) < 0 || meter_add(&job->meter, 1, fault) < 0)
            return -1;
    }
    if (result < 0 || end_record(sorting, fault) < 0)
        return -1;
    return sorter_flush(sorting->sorter, fault);
}

/* Turns the index into runs of pieces. */
static int rank_records(struct sorting *sorting, struct runs *runs, struct fault *fault)
{
    struct job *job = sorting->job;
    size_t memory = budget_allot(&job->budget, 1, 0).sorting;
    struct runs scratch = {.prefix = work_path(&job->work, "index-merged")};
    struct merge *index = merge_new(&scratch, memory / 4, &job->meter, fault);
    int result = -1;

    sorting->sorter = sorter_new(runs, memory / 4 * 3, fault);
    sorting->record = calloc(1, sizeof(*sorting->record));
    if (!sorting->record)
        fault_system(fault, "sort", "the index");
    else if (index && sorting->sorter)
        result = collect_records(sorting, index, fault);
    free(sorting->record);
    sorter_free(sorting->sorter);
    merge_free(index);
    return result;
}

static int write_pieces(struct job *job, const struct runs *runs, struct fault *fault)
{
    struct runs scratch = {.prefix = work_path(&job->work, "order-merged")};
    struct merge *merge =
        merge_new(&scratch, budget_allot(&job->budget, 1, 0).sorting, &job->meter, fault);
    struct spool *pieces = spool_create(work_path(&job->work, PLAN_PIECES).text, fault);
    int result = merge && pieces ? merge_add(merge, runs, fault) : -1;
    const unsigned char *item;
    size_t size;

    while (result == 0 && (result = merge_next(merge, &item, &size, fault)) > 0)
        result =
            spool_write(pieces, item + size - sizeof(struct piece), sizeof(struct piece), fault);
    merge_free(merge);
    return spool_finish(pieces, result, fault);
}

int sort_run(struct job *job, struct fault *fault)
{
    const json_t *files = json_object_get(json_object_get(job->phases, "extract"), "files");
    struct runs runs = {.prefix = work_path(&job->work, "order")};
    struct sorting sorting = {.job = job};

    meter_start(&job->meter, "sort", (uint64_t)json_integer_value(files));
    if (job->rank != 0)
        return 0;
    if (rank_records(&sorting, &runs, fault) < 0 || write_pieces(job, &runs, fault) < 0)
        return -1;
    job_count(job, "records", sorting.records);
    job_count(job, "bytes", sorting.size);
    job_count(job, "duplicates", sorting.duplicates);
    job_count(job, "without_key", sorting.without_key);
    job_count(job, "not_in_key_map", sorting.not_in_map);
    job_count(job, "index_runs", runs.count);
    if (sorting.records == 0)
        job_warn(job, "the input holds no files, so there is no shard to write");
    return plan_cut(job, sorting.size, fault);
}
