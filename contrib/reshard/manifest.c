/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/manifest.h"

#include <inttypes.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "contrib/reshard/shard_plan.h"

/* Shards are listed from the work files one by one, since there may be millions. */
struct shard_cursor {
    const struct context *ctx;
    struct work_file *shards;
    struct work_file *results;
    int next_rank;
    struct shard shard;
    struct shard_result result;
};

static int next_result(struct shard_cursor *cursor, struct fault *fault)
{
    for (;;) {
        int found = cursor->results ? work_file_read(cursor->results, &cursor->result,
                                                     sizeof(struct shard_result), fault)
                                    : 0;

        if (found != 0)
            return found;
        work_file_close(cursor->results);
        cursor->results = work_file_open(
            work_dir_path(&cursor->ctx->work, PLAN_RESULTS, cursor->next_rank++).text, fault);
        if (!cursor->results)
            return -1;
    }
}

static int list_shards(const struct context *ctx, FILE *out,
                       void (*print)(FILE *out, const struct shard_cursor *cursor),
                       struct fault *fault)
{
    struct shard_cursor cursor = {ctx, context_open(ctx, PLAN_SHARDS, fault), .results = NULL};
    int result = cursor.shards ? 1 : -1;

    while (result > 0 && (result = work_file_read(cursor.shards, &cursor.shard,
                                                  sizeof(struct shard), fault)) > 0) {
        cursor.result.size = cursor.shard.estimate;
        if (ctx->spec->dry_run || (result = next_result(&cursor, fault)) > 0)
            print(out, &cursor);
    }
    work_file_close(cursor.shards);
    work_file_close(cursor.results);
    return result;
}

static void print_entry(FILE *out, const struct shard_cursor *cursor)
{
    json_t *entry =
        json_pack("{s:o,s:I,s:I,s:I,s:s*}", "name", spec_text(cursor->shard.name), "records",
                  (json_int_t)cursor->shard.slice.records, "samples",
                  (json_int_t)cursor->shard.slice.samples, "bytes", (json_int_t)cursor->result.size,
                  "xxh128", cursor->ctx->spec->dry_run ? NULL : cursor->result.checksum.text);

    fputs(cursor->shard.slice.first == 0 ? "\n    " : ",\n    ", out);
    json_dumpf(entry, out, 0);
    json_decref(entry);
}

static int write_manifest(const struct context *ctx, FILE *out, struct fault *fault)
{
    json_t *head =
        json_pack("{s:i,s:o,s:o,s:o,s:i,s:i,s:O,s:o}", "version", MANIFEST_VERSION, "spec",
                  spec_to_json(ctx->spec), "started", field_from_seconds(ctx->started), "ended",
                  field_from_seconds(clock_wall()), "ranks", ctx->size, "attempt", ctx->attempt,
                  "phases", ctx->phases, "warnings", warnings_to_json(&ctx->warnings));
    const char *key;
    json_t *value;

    if (!head)
        return fault_system(fault, "write", ctx->spec->manifest.text);
    fputs("{\n", out);
    json_object_foreach(head, key, value) {
        fprintf(out, "  \"%s\": ", key);
        json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(14));
        fputs(",\n", out);
    }
    json_decref(head);
    fputs("  \"shards\": [", out);
    if (list_shards(ctx, out, print_entry, fault) < 0)
        return -1;
    fputs("\n  ]\n}\n", out);
    return 0;
}

int manifest_save(const struct context *ctx, const char *draft, struct fault *fault)
{
    const char *path = ctx->spec->manifest.text;
    FILE *out = fopen(draft, "we");

    if (!out)
        return fault_system(fault, "write", path);

    int result = write_manifest(ctx, out, fault);

    if (result == 0 && (fflush(out) != 0 || ferror(out) || fsync(fileno(out)) < 0))
        result = fault_system(fault, "write", path);
    if (fclose(out) != 0 && result == 0)
        result = fault_system(fault, "write", path);
    return result;
}

int manifest_print(const struct context *ctx, struct fault *fault)
{
    return write_manifest(ctx, stdout, fault);
}

static void print_row(FILE *out, const struct shard_cursor *cursor)
{
    fprintf(out, "%10" PRIu64 " %8s  %s\n", cursor->shard.slice.records,
            size_format(cursor->result.size).text,
            SANITIZED(shard_plan_path(cursor->ctx->spec, cursor->shard.name).text, PATH_MAX));
}

static int64_t counter(const struct context *ctx, const char *phase, const char *name)
{
    return field_number(json_object_get(ctx->phases, phase), name);
}

static void print_count(int64_t count, const char *noun)
{
    printf("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

int manifest_summarize(const struct context *ctx, struct fault *fault)
{
    bool dry_run = ctx->spec->dry_run;

    if (dry_run) {
        printf("%10s %8s  %s\n", "RECORDS", "SIZE", "SHARD");
        if (list_shards(ctx, stdout, print_row, fault) < 0)
            return -1;
    }
    print_count(counter(ctx, "sort", "records"), "record");
    if (counter(ctx, "sort", "samples") != counter(ctx, "sort", "records")) {
        fputs(" (", stdout);
        print_count(counter(ctx, "sort", "samples"), "sample");
        fputs(")", stdout);
    }
    fputs(" from ", stdout);
    print_count(counter(ctx, "extract", "shards"), "shard");
    fputs(dry_run ? " would go into " : " into ", stdout);
    print_count(counter(ctx, "sort", "shards"), "shard");
    if (!dry_run)
        printf(" (%s) in %s", size_format((uint64_t)counter(ctx, "create", "bytes")).text,
               duration_format(clock_wall() - ctx->started).text);
    if (counter(ctx, "create", "kept") > 0)
        printf(", %" PRId64 " already there", counter(ctx, "create", "kept"));
    if (ctx->warnings.count > 0) {
        fputs(", with ", stdout);
        print_count((int64_t)ctx->warnings.count, "warning");
    }
    if (dry_run)
        puts("; nothing was written");
    else
        printf("; see %s\n", SANITIZED(ctx->spec->manifest.text, PATH_MAX));
    return 0;
}
