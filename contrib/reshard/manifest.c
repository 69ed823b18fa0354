/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "contrib/reshard/shard_plan.h"

#define MANIFEST_VERSION 1

/* More than a command line or a spec file can put into "spec". */
#define VALUE_SIZE_MAX ((size_t)4 * 1024 * 1024)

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

int manifest_print(const struct context *ctx, FILE *out, struct fault *fault)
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

    int result = manifest_print(ctx, out, fault);

    if (result == 0 && (fflush(out) != 0 || ferror(out) || fsync(fileno(out)) < 0))
        result = fault_system(fault, "write", path);
    if (fclose(out) != 0 && result == 0)
        result = fault_system(fault, "write", path);
    return result;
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

static void print_count(const char *before, int64_t count, const char *noun)
{
    printf("%s%" PRId64 " %s%s", before, count, noun, count == 1 ? "" : "s");
}

int manifest_summarize(const struct context *ctx, struct fault *fault)
{
    bool dry_run = ctx->spec->dry_run;

    if (dry_run) {
        printf("%10s %8s  %s\n", "RECORDS", "SIZE", "SHARD");
        if (list_shards(ctx, stdout, print_row, fault) < 0)
            return -1;
    }
    print_count("", counter(ctx, "sort", "records"), "record");
    if (counter(ctx, "sort", "samples") != counter(ctx, "sort", "records")) {
        print_count(" (", counter(ctx, "sort", "samples"), "sample");
        fputs(")", stdout);
    }
    print_count(" from ", counter(ctx, "extract", "shards"), "shard");
    print_count(dry_run ? " would go into " : " into ", counter(ctx, "sort", "shards"), "shard");
    if (!dry_run)
        printf(" (%s) in %s", size_format((uint64_t)counter(ctx, "create", "bytes")).text,
               duration_format(clock_wall() - ctx->started).text);
    if (counter(ctx, "create", "kept") > 0)
        printf(", %" PRId64 " already there", counter(ctx, "create", "kept"));
    if (ctx->warnings.count > 0)
        print_count(", with ", (int64_t)ctx->warnings.count, "warning");
    if (dry_run)
        puts("; nothing was written");
    else
        printf("; see %s\n", SANITIZED(ctx->spec->manifest.text, PATH_MAX));
    return 0;
}

/* The list of shards may not fit in memory, so the manifest is read a value at a time. */
struct json_source {
    FILE *in;
    size_t room;
};

/* Gives jansson one byte at a time, since it would swallow any bytes beyond the value's end. */
static size_t read_byte(void *byte, size_t count, void *data)
{
    struct json_source *source = data;

    return count > 0 && source->room-- > 0 ? fread_unlocked(byte, 1, 1, source->in) : 0;
}

/* After a number, the next character is lost: in a manifest that is a comma or white space. */
static json_t *read_value(FILE *in)
{
    struct json_source source = {in, VALUE_SIZE_MAX};

    return json_load_callback(read_byte, &source, JSON_DISABLE_EOF_CHECK | JSON_DECODE_ANY, NULL);
}

/* Skips white space, and then `mark` if that comes next. */
static bool skip(FILE *in, char mark)
{
    char next;

    if (fscanf(in, " %c", &next) != 1)
        return false;
    if (next != mark)
        ungetc((unsigned char)next, in);
    return next == mark;
}

/* Manifests of every version start with "version" and "spec". `version` is 0 for other files. */
static json_t *read_spec(FILE *in, long *version)
{
    char digits[10] = "0";
    int matched = 0;

    (void)!fscanf(in, " { \"version\" : %9[0-9] , \"spec\" :%n", digits, &matched);
    *version = strtol(digits, NULL, 10);
    return matched ? read_value(in) : NULL;
}

/* Skips to the first element of "shards". */
static bool find_shards(FILE *in)
{
    for (;;) {
        skip(in, ',');

        json_t *key = read_value(in);
        bool is_key = json_is_string(key) && skip(in, ':');
        bool found = is_key && strcmp(json_string_value(key), "shards") == 0;
        json_t *value = is_key && !found ? read_value(in) : NULL;
        bool more = value != NULL;

        json_decref(key);
        json_decref(value);
        if (!more)
            return found && skip(in, '[');
    }
}

/* A list that is damaged ends early, and the shards after that count as the user's files. */
static int read_shards(FILE *in, manifest_visitor *visit, void *arg, struct fault *fault)
{
    int result = 0;

    for (bool more = find_shards(in); more && result == 0; more = skip(in, ',')) {
        json_t *shard = read_value(in);
        const char *name = field_text(shard, "name");
        struct checksum checksum = {0};

        snprintf(checksum.text, sizeof(checksum.text), "%s", field_text(shard, "xxh128"));
        if (*name && strlen(name) <= NAME_MAX)
            result = visit(arg, name, &checksum, fault);
        json_decref(shard);
    }
    return result;
}

/* The first shard's name without its directory, which depends on the working directory. */
static struct path first_name(const json_t *spec)
{
    const char *template = basename(field_text(spec, "output"));

    if (template_count(template, &(uint64_t){0}, NULL) < 0)
        return (struct path){""};
    return template_name(template, 0);
}

static int check_same_shards(const json_t *old, const json_t *ours, const char *path,
                             struct fault *fault)
{
    const char *key_map = field_text(old, "key-map");
    const char *advice = "move it and its shards away, or choose another --output";

    if (!*first_name(old).text)
        return fault_input(fault, "%s exists, and is no manifest: move it away", SHOW(path));
    if (strcmp(first_name(old).text, first_name(ours).text) != 0)
        return fault_input(fault, "%s is the manifest of other shards, %s: %s", SHOW(path),
                           SHOW(field_text(old, "output")), advice);
    if (strcmp(key_map, field_text(ours, "key-map")) != 0)
        return fault_input(fault, "%s is the manifest of a run with %s key map: %s", SHOW(path),
                           *key_map ? "another" : "no", advice);
    return 0;
}

static int check_file(FILE *in, const char *path, const struct spec *spec, struct fault *fault)
{
    long version;
    json_t *old = read_spec(in, &version);
    json_t *ours = spec_to_json(spec);
    int result = 0;

    if (ferror(in) || !ours)
        result = fault_system(fault, "read", path);
    else if (version > MANIFEST_VERSION)
        result = fault_input(fault,
                             "%s is of version %ld, and this release writes version %d: use a "
                             "later slurm-mesh, or move it away",
                             SHOW(path), version, MANIFEST_VERSION);
    else if (!feof(in) || ftell(in) > 0) /* an empty file holds nothing to lose */
        result = check_same_shards(old, ours, path, fault);
    json_decref(old);
    json_decref(ours);
    return result;
}

int manifest_read(const char *path, const struct spec *spec, manifest_visitor *visit, void *arg,
                  struct fault *fault)
{
    FILE *in = fopen(path, "re");

    if (!in)
        return errno == ENOENT ? 0 : fault_system(fault, "read", path);

    int result = check_file(in, path, spec, fault);

    if (result == 0 && visit)
        result = read_shards(in, visit, arg, fault);
    if (result == 0 && ferror(in))
        result = fault_system(fault, "read", path);
    fclose(in);
    return result < 0 ? -1 : 1;
}
