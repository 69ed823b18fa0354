/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The second phase. Records come from the index in order of name. Each gets its key, and a second
 * sort puts their pieces in the final order. */
#include <inttypes.h>
#include <string.h>

#include "common/wire/field.h"
#include "contrib/reshard/existing_files.h"
#include "contrib/reshard/join.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/shard_plan.h"

struct sort_phase {
    struct context *ctx;
    struct sorter *sorter;
    uint64_t records;
    uint64_t samples;
    uint64_t size;
    uint64_t without_key;
    uint64_t not_in_map;
    struct path unlisted;       /* the first sample that is not in the key map, */
    const char *unlisted_input; /* and the input that it is in, or NULL */
};

static void make_key(struct sort_key *key, const struct shard_record *record,
                     const struct spec *spec)
{
    key->size = 0;
    if (spec->order == ORDER_SHUFFLE) {
        sort_key_shuffled(key, record->name, spec->seed);
    } else if (spec->order == ORDER_MD5) {
        sort_key_md5(key, record->name);
    } else if (spec->order == ORDER_NONE) {
        unsigned char *end = sort_key_put_number(key->bytes, record->input);

        key->size = (size_t)(sort_key_put_number(end, record->position) - key->bytes);
    }
    for (size_t i = 0; key->size == 0 && i < record->count; i++) {
        key->size = record->files[i].key_size;
        memcpy(key->bytes, record->files[i].key, key->size);
    }
}

/* Writes the bytes that the record is sorted by, and returns their end. The record's position in
 * name order breaks ties. Records without a key come last in either direction. */
static unsigned char *put_sort_prefix(unsigned char *out, const struct sort_phase *phase,
                                      const struct sort_key *key, uint32_t group)
{
    unsigned char *start = sort_key_put_number(out, 2 * (uint64_t)group + (key->size == 0));
    unsigned char *end = sort_key_put_number(mempcpy(start, key->bytes, key->size), phase->records);

    for (unsigned char *at = start; phase->ctx->spec->descending && at < end; at++)
        *at = (unsigned char)~*at;
    return end;
}

/* A README is not expected to have a key, or a line in the key map. */
static enum reaction reaction_if_missing(const struct spec *spec, const struct shard_record *record)
{
    return spec->missing == REACTION_ABORT && !record->is_sample ? REACTION_WARN : spec->missing;
}

static int report_missing_key(struct sort_phase *phase, const struct shard_record *record,
                              struct fault *fault)
{
    struct context *ctx = phase->ctx;

    phase->without_key++;
    return context_react(
        ctx, reaction_if_missing(ctx->spec, record), fault, "--missing=warn puts such records last",
        "the record %s in %s has no file %s", SHOW(record->name),
        SHOW(ctx->inputs.list[record->input].path), SHOW(ctx->spec->key_extension));
}

/* An abort is left to check_keymap, which can name the cause. */
static void note_unlisted(struct sort_phase *phase, const struct shard_record *record)
{
    struct context *ctx = phase->ctx;
    const char *input = ctx->inputs.list[record->input].path;

    phase->not_in_map++;
    if (record->is_sample && !phase->unlisted_input) {
        phase->unlisted = path_format("%s", record->name);
        phase->unlisted_input = input;
    }
    if (reaction_if_missing(ctx->spec, record) == REACTION_WARN)
        context_warn(ctx, "the record %s in %s is not in the key map", SHOW(record->name),
                     SHOW(input));
}

static int check_keymap(const struct sort_phase *phase, struct fault *fault)
{
    struct context *ctx = phase->ctx;
    struct error cause = {""};
    uint64_t unused = keymap_unused(ctx->keymap, phase->unlisted.text, &cause);

    context_count(ctx, "unused_key_map_lines", unused);
    if (ctx->keymap && phase->not_in_map == phase->records)
        return fault_input(fault, "no line of %s names a record of the input: %s",
                           SHOW(ctx->spec->key_map), cause.text);
    if (phase->unlisted_input && ctx->spec->missing == REACTION_ABORT)
        return fault_input(fault,
                           "the record %s in %s is not in the key map: %s%s--missing=warn sends "
                           "such records to --output",
                           SHOW(phase->unlisted.text), SHOW(phase->unlisted_input), cause.text,
                           unused > 0 ? "; " : "");
    if (unused > 0)
        context_warn(ctx, "%" PRIu64 " %s no record: %s", unused,
                     unused == 1 ? "line of the key map names" : "lines of the key map name",
                     cause.text);
    return 0;
}

/* The length of the file's new name, or 0 if it keeps its own. */
static size_t new_name_length(const struct shard_record *record, const struct index_entry *file)
{
    if (!record->is_renamed && strcmp(record->prefix, file->prefix) == 0)
        return 0;
    return strlen(record->prefix) + strlen(record->name) + strlen(file->extension);
}

static int measure(const struct shard_record *record, uint64_t *size, struct fault *fault)
{
    for (size_t i = 0; i < record->count; i++) {
        size_t length = new_name_length(record, &record->files[i]);

        if (length > MEMBER_NAME_MAX)
            return fault_input(fault, "the new name %s is too long: the limit is %d bytes",
                               SHOW(record->name), MEMBER_NAME_MAX);
        *size += record->files[i].extent.span.length + tar_rename_growth(length);
    }
    return 0;
}

/* A sort item is the record's sort prefix, the piece's number, any new name, and the piece. */
static int add_pieces(struct sort_phase *phase, const struct shard_record *record,
                      const struct sort_key *key, struct piece piece, struct fault *fault)
{
    unsigned char item[SORTER_ITEM_MAX];
    unsigned char *number = put_sort_prefix(item, phase, key, piece.group);
    const struct index_entry *end = record->files + record->count;

    for (const struct index_entry *file = record->files; file < end; piece.record_size = 0) {
        char *name = (char *)sort_key_put_number(number, (uint64_t)(file - record->files));
        size_t length = new_name_length(record, file);

        if (length > 0)
            stpcpy(stpcpy(stpcpy(name, record->prefix), record->name), file->extension);
        piece.name_size = length > 0 ? (uint16_t)(length + 1) : 0;
        piece.extent = file++->extent;
        while (length == 0 && file < end && new_name_length(record, file) == 0 &&
               extent_join(&piece.extent, &file->extent))
            file++;

        unsigned char *rest = mempcpy(name + piece.name_size, &piece, sizeof(piece));

        if (sorter_add(phase->sorter, item, (size_t)(rest - item), fault) < 0)
            return -1;
    }
    return 0;
}

static int add_record(void *arg, const struct shard_record *record, struct fault *fault)
{
    struct sort_phase *phase = arg;
    struct context *ctx = phase->ctx;
    struct piece piece = {.group = keymap_find(ctx->keymap, record->name),
                          .is_sample = record->is_sample};
    struct sort_key key;

    make_key(&key, record, ctx->spec);
    if (ctx->spec->order == ORDER_CONTENT && key.size == 0 &&
        report_missing_key(phase, record, fault) < 0)
        return -1;
    if (ctx->keymap && piece.group == keymap_groups(ctx->keymap))
        note_unlisted(phase, record);
    if (measure(record, &piece.record_size, fault) < 0 ||
        add_pieces(phase, record, &key, piece, fault) < 0)
        return -1;
    phase->records++;
    phase->samples += record->is_sample;
    phase->size += piece.record_size;
    return 0;
}

/* Turns the index into sorted runs of pieces. */
static int sort_records(struct sort_phase *phase, struct sorted_runs *runs, struct fault *fault)
{
    size_t memory = rank_limits_divide(&phase->ctx->limits, 1, 0).sorting;
    int result = -1;

    phase->sorter = sorter_new(runs, memory / 4 * 3, fault);
    if (phase->sorter && join_records(phase->ctx, memory / 4, add_record, phase, fault) == 0)
        result = check_keymap(phase, fault);
    return sorter_finish(phase->sorter, result, fault);
}

static int split_items(struct merge *merge, struct work_file *pieces, struct work_file *names,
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
        if (work_file_write(names, stored - piece.name_size, piece.name_size, fault) < 0 ||
            work_file_write(pieces, &piece, sizeof(piece), fault) < 0)
            return -1;
    }
    return result;
}

static int write_pieces(struct context *ctx, const struct sorted_runs *runs, struct fault *fault)
{
    struct sorted_runs scratch = {.prefix = work_dir_path(&ctx->work, "order-merged")};
    struct merge *merge =
        merge_new(&scratch, rank_limits_divide(&ctx->limits, 1, 0).sorting, &ctx->progress, fault);
    struct work_file *pieces = context_create(ctx, PLAN_PIECES, fault);
    struct work_file *names = context_create(ctx, PLAN_NAMES, fault);
    int result = merge && pieces && names ? merge_add(merge, runs, fault) : -1;

    if (result == 0)
        result = split_items(merge, pieces, names, fault);
    merge_free(merge);
    return work_file_finish(pieces, work_file_finish(names, result, fault), fault);
}

int phase_sort(struct context *ctx, struct fault *fault)
{
    const json_t *extracted = json_object_get(ctx->phases, "extract");
    int64_t macos_files = field_number(extracted, "macos_files");
    struct sorted_runs runs = {.prefix = work_dir_path(&ctx->work, "order")};
    struct sort_phase phase = {.ctx = ctx};

    progress_start(&ctx->progress, "sort", (uint64_t)field_number(extracted, "files"));
    if (ctx->rank != 0)
        return 0;
    if (sort_records(&phase, &runs, fault) < 0 || write_pieces(ctx, &runs, fault) < 0)
        return -1;
    context_count(ctx, "records", phase.records);
    context_count(ctx, "samples", phase.samples);
    context_count(ctx, "bytes", phase.size);
    context_count(ctx, "without_key", phase.without_key);
    context_count(ctx, "not_in_key_map", phase.not_in_map);
    context_count(ctx, "index_runs", runs.count);
    if (macos_files > 0)
        context_warn(ctx, "macOS's own files (._NAME, .DS_Store) are left out: %" PRId64,
                     macos_files);
    if (phase.records == 0)
        context_warn(ctx, "the input holds no files, so there is no shard to write");
    return shard_plan_cut(ctx, phase.size, fault) < 0 ? -1 : existing_files_find(ctx, fault);
}
