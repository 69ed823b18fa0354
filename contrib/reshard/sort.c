/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The second phase. Records come from the index in order of name. Each gets its key, and a second
 * sort puts their pieces in the final order. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/field.h"
#include "contrib/reshard/existing.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/plan.h"
#include "contrib/reshard/record.h"
#include "contrib/reshard/rename.h"
#include "contrib/reshard/spool.h"

struct sorting {
    struct job *job;
    struct sorter *sorter;
    uint64_t records;
    uint64_t samples;
    uint64_t size;
    uint64_t without_key;
    uint64_t not_in_map;
    struct path unlisted;       /* the first sample that is not in the key map, */
    const char *unlisted_input; /* and the input that it is in, or NULL */
};

static void make_key(struct key *key, const struct record *record, const struct spec *spec)
{
    key->size = 0;
    if (spec->order == ORDER_SHUFFLE) {
        key_shuffled(key, record->name, spec->seed);
    } else if (spec->order == ORDER_MD5) {
        key_md5(key, record->name);
    } else if (spec->order == ORDER_NONE) {
        unsigned char *end = key_put_number(key->bytes, record->input);

        key->size = (size_t)(key_put_number(end, record->position) - key->bytes);
    }
    for (size_t i = 0; key->size == 0 && i < record->count; i++) {
        key->size = record->files[i].key_size;
        memcpy(key->bytes, record->files[i].key, key->size);
    }
}

/* Writes the bytes that the record is sorted by, and returns their end. The record's position in
 * name order breaks ties. Records without a key come last in either direction. */
static unsigned char *put_rank(unsigned char *out, const struct sorting *sorting,
                               const struct key *key, uint32_t group)
{
    unsigned char *start = key_put_number(out, 2 * (uint64_t)group + (key->size == 0));
    unsigned char *end = key_put_number(mempcpy(start, key->bytes, key->size), sorting->records);

    for (unsigned char *at = start; sorting->job->spec->descending && at < end; at++)
        *at = (unsigned char)~*at;
    return end;
}

/* A README is not expected to have a key, or a line in the key map. */
static enum reaction if_missing(const struct spec *spec, const struct record *record)
{
    return spec->missing == REACTION_ABORT && !record->is_sample ? REACTION_WARN : spec->missing;
}

static int lacks_key(struct sorting *sorting, const struct record *record, struct fault *fault)
{
    struct job *job = sorting->job;

    sorting->without_key++;
    return job_react(job, if_missing(job->spec, record), fault,
                     "--missing=warn puts such records last", "the record %s in %s has no file %s",
                     SHOW(record->name), SHOW(job->inputs.list[record->input].path),
                     SHOW(job->spec->key_extension));
}

/* An abort is left to check_keymap, which can name the cause. */
static void note_unlisted(struct sorting *sorting, const struct record *record)
{
    struct job *job = sorting->job;
    const char *input = job->inputs.list[record->input].path;

    sorting->not_in_map++;
    if (record->is_sample && !sorting->unlisted_input) {
        snprintf(sorting->unlisted.text, sizeof(sorting->unlisted.text), "%s", record->name);
        sorting->unlisted_input = input;
    }
    if (if_missing(job->spec, record) == REACTION_WARN)
        job_warn(job, "the record %s in %s is not in the key map", SHOW(record->name), SHOW(input));
}

static int check_keymap(const struct sorting *sorting, struct fault *fault)
{
    struct job *job = sorting->job;
    struct error cause = {""};
    uint64_t unused = keymap_unused(job->keymap, sorting->unlisted.text, &cause);

    job_count(job, "unused_key_map_lines", unused);
    if (job->keymap && sorting->not_in_map == sorting->records)
        return fault_input(fault, "no line of %s names a record of the input: %s",
                           SHOW(job->spec->key_map), cause.text);
    if (sorting->unlisted_input && job->spec->missing == REACTION_ABORT)
        return fault_input(fault,
                           "the record %s in %s is not in the key map: %s%s--missing=warn sends "
                           "such records to --output",
                           SHOW(sorting->unlisted.text), SHOW(sorting->unlisted_input), cause.text,
                           unused > 0 ? "; " : "");
    if (unused > 0)
        job_warn(job, "%" PRIu64 " %s no record: %s", unused,
                 unused == 1 ? "line of the key map names" : "lines of the key map name",
                 cause.text);
    return 0;
}

/* The length of the file's new name, or 0 if it keeps its own. */
static size_t new_name_length(const struct record *record, const struct member *file)
{
    if (!record->is_renamed && strcmp(record->prefix, file->prefix) == 0)
        return 0;
    return strlen(record->prefix) + strlen(record->name) + strlen(file->extension);
}

static int measure(const struct record *record, uint64_t *size, struct fault *fault)
{
    for (size_t i = 0; i < record->count; i++) {
        size_t length = new_name_length(record, &record->files[i]);

        if (length > MEMBER_NAME_MAX)
            return fault_input(fault, "the new name %s is too long: the limit is %d bytes",
                               SHOW(record->name), MEMBER_NAME_MAX);
        *size += record->files[i].extent.span.length + rename_growth(length);
    }
    return 0;
}

/* A sort item is the record's sort prefix, the piece's number, any new name, and the piece. */
static int add_pieces(struct sorting *sorting, const struct record *record, const struct key *key,
                      struct piece piece, struct fault *fault)
{
    unsigned char item[SORTER_ITEM_MAX];
    unsigned char *number = put_rank(item, sorting, key, piece.group);
    const struct member *end = record->files + record->count;

    for (const struct member *file = record->files; file < end; piece.record_size = 0) {
        char *name = (char *)key_put_number(number, (uint64_t)(file - record->files));
        size_t length = new_name_length(record, file);

        if (length > 0)
            stpcpy(stpcpy(stpcpy(name, record->prefix), record->name), file->extension);
        piece.name_size = length > 0 ? (uint16_t)(length + 1) : 0;
        piece.extent = file++->extent;
        while (length == 0 && file < end && new_name_length(record, file) == 0 &&
               extent_join(&piece.extent, &file->extent))
            file++;

        unsigned char *rest = mempcpy(name + piece.name_size, &piece, sizeof(piece));

        if (sorter_add(sorting->sorter, item, (size_t)(rest - item), fault) < 0)
            return -1;
    }
    return 0;
}

static int add_record(void *arg, const struct record *record, struct fault *fault)
{
    struct sorting *sorting = arg;
    struct job *job = sorting->job;
    struct piece piece = {.group = keymap_find(job->keymap, record->name),
                          .is_sample = record->is_sample};
    struct key key;

    make_key(&key, record, job->spec);
    if (job->spec->order == ORDER_CONTENT && key.size == 0 && lacks_key(sorting, record, fault) < 0)
        return -1;
    if (job->keymap && piece.group == keymap_groups(job->keymap))
        note_unlisted(sorting, record);
    if (measure(record, &piece.record_size, fault) < 0 ||
        add_pieces(sorting, record, &key, piece, fault) < 0)
        return -1;
    sorting->records++;
    sorting->samples += record->is_sample;
    sorting->size += piece.record_size;
    return 0;
}

/* Turns the index into sorted runs of pieces. */
static int rank_records(struct sorting *sorting, struct runs *runs, struct fault *fault)
{
    size_t memory = budget_allot(&sorting->job->budget, 1, 0).sorting;
    int result = -1;

    sorting->sorter = sorter_new(runs, memory / 4 * 3, fault);
    if (sorting->sorter &&
        records_read(sorting->job, memory / 4, add_record, sorting, fault) == 0 &&
        check_keymap(sorting, fault) == 0)
        result = sorter_flush(sorting->sorter, fault);
    sorter_free(sorting->sorter);
    return result;
}

static int split_items(struct merge *merge, struct spool *pieces, struct spool *names,
                       struct fault *fault)
{
    const unsigned char *item;
    uint64_t offset = 0;
    size_t size;
    int result;

    while ((result = merge_next(merge, &item, &size, fault)) > 0) {
        const unsigned char *stored = item + size - sizeof(struct piece);
        struct piece piece;

        memcpy(&piece, stored, sizeof(piece));
        piece.name_offset = offset;
        offset += piece.name_size;
        if (spool_write(names, stored - piece.name_size, piece.name_size, fault) < 0 ||
            spool_write(pieces, &piece, sizeof(piece), fault) < 0)
            return -1;
    }
    return result;
}

static int write_pieces(struct job *job, const struct runs *runs, struct fault *fault)
{
    struct runs scratch = {.prefix = work_path(&job->work, "order-merged")};
    struct merge *merge =
        merge_new(&scratch, budget_allot(&job->budget, 1, 0).sorting, &job->meter, fault);
    struct spool *pieces = spool_create(work_path(&job->work, PLAN_PIECES).text, fault);
    struct spool *names = spool_create(work_path(&job->work, PLAN_NAMES).text, fault);
    int result = merge && pieces && names ? merge_add(merge, runs, fault) : -1;

    if (result == 0)
        result = split_items(merge, pieces, names, fault);
    merge_free(merge);
    return spool_finish(pieces, spool_finish(names, result, fault), fault);
}

int sort_run(struct job *job, struct fault *fault)
{
    const json_t *extracted = json_object_get(job->phases, "extract");
    int64_t macos_files = field_number(extracted, "macos_files");
    struct runs runs = {.prefix = work_path(&job->work, "order")};
    struct sorting sorting = {.job = job};

    meter_start(&job->meter, "sort", (uint64_t)field_number(extracted, "files"));
    if (job->rank != 0)
        return 0;
    if (rank_records(&sorting, &runs, fault) < 0 || write_pieces(job, &runs, fault) < 0)
        return -1;
    job_count(job, "records", sorting.records);
    job_count(job, "samples", sorting.samples);
    job_count(job, "bytes", sorting.size);
    job_count(job, "without_key", sorting.without_key);
    job_count(job, "not_in_key_map", sorting.not_in_map);
    job_count(job, "index_runs", runs.count);
    if (macos_files > 0)
        job_warn(job, "macOS's own files (._NAME, .DS_Store) are left out: %" PRId64, macos_files);
    if (sorting.records == 0)
        job_warn(job, "the input holds no files, so there is no shard to write");
    return plan_cut(job, sorting.size, fault) < 0 ? -1 : existing_find(job, fault);
}
