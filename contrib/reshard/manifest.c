/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/manifest.h"

#include <inttypes.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "contrib/reshard/plan.h"
#include "contrib/reshard/spool.h"

/* Shards are listed from the work files one by one, since there may be millions. */
struct listing {
    const struct job *job;
    struct spool *shards;
    struct spool *results;
    int next_rank;
    struct shard shard;
    struct result result;
};

static int next_result(struct listing *listing, struct fault *fault)
{
    for (;;) {
        int found = listing->results ? spool_read(listing->results, &listing->result,
                                                  sizeof(struct result), fault)
                                     : 0;

        if (found != 0)
            return found;
        spool_close(listing->results);
        listing->results = spool_open(
            work_path(&listing->job->work, PLAN_RESULTS, listing->next_rank++).text, fault);
        if (!listing->results)
            return -1;
    }
}

static int list_shards(const struct job *job, FILE *out,
                       void (*print)(FILE *out, const struct listing *listing), struct fault *fault)
{
    struct listing listing = {job, spool_open(work_path(&job->work, PLAN_SHARDS).text, fault),
                              .results = NULL};
    int result = listing.shards ? 1 : -1;

    while (result > 0 &&
           (result = spool_read(listing.shards, &listing.shard, sizeof(struct shard), fault)) > 0) {
        listing.result.size = listing.shard.estimate;
        if (job->spec->dry_run || (result = next_result(&listing, fault)) > 0)
            print(out, &listing);
    }
    spool_close(listing.shards);
    spool_close(listing.results);
    return result;
}

static void print_entry(FILE *out, const struct listing *listing)
{
    json_t *entry = json_pack("{s:o,s:I,s:I,s:I,s:s*}", "name", spec_text(listing->shard.name),
                              "records", (json_int_t)listing->shard.slice.records, "samples",
                              (json_int_t)listing->shard.slice.samples, "bytes",
                              (json_int_t)listing->result.size, "xxh128",
                              listing->job->spec->dry_run ? NULL : listing->result.checksum.text);

    fputs(listing->shard.slice.first == 0 ? "\n    " : ",\n    ", out);
    json_dumpf(entry, out, 0);
    json_decref(entry);
}

static int write_manifest(const struct job *job, FILE *out, struct fault *fault)
{
    json_t *head =
        json_pack("{s:i,s:o,s:o,s:o,s:i,s:i,s:O,s:o}", "version", MANIFEST_VERSION, "spec",
                  spec_to_json(job->spec), "started", field_from_seconds(job->started), "ended",
                  field_from_seconds(clock_wall()), "ranks", job->size, "attempt", job->attempt,
                  "phases", job->phases, "warnings", warnings_to_json(&job->warnings));
    const char *key;
    json_t *value;

    if (!head)
        return fault_system(fault, "write", job->spec->manifest.text);
    fputs("{\n", out);
    json_object_foreach(head, key, value) {
        fprintf(out, "  \"%s\": ", key);
        json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(14));
        fputs(",\n", out);
    }
    json_decref(head);
    fputs("  \"shards\": [", out);
    if (list_shards(job, out, print_entry, fault) < 0)
        return -1;
    fputs("\n  ]\n}\n", out);
    return 0;
}

int manifest_save(const struct job *job, const char *draft, struct fault *fault)
{
    const char *path = job->spec->manifest.text;
    FILE *out = fopen(draft, "we");

    if (!out)
        return fault_system(fault, "write", path);

    int result = write_manifest(job, out, fault);

    if (result == 0 && (fflush(out) != 0 || ferror(out) || fsync(fileno(out)) < 0))
        result = fault_system(fault, "write", path);
    if (fclose(out) != 0 && result == 0)
        result = fault_system(fault, "write", path);
    return result;
}

int manifest_print(const struct job *job, struct fault *fault)
{
    return write_manifest(job, stdout, fault);
}

static void print_row(FILE *out, const struct listing *listing)
{
    fprintf(out, "%10" PRIu64 " %8s  %s\n", listing->shard.slice.records,
            size_format(listing->result.size).text,
            SANITIZED(plan_path(listing->job->spec, listing->shard.name).text, PATH_MAX));
}

static int64_t figure(const struct job *job, const char *phase, const char *name)
{
    return field_number(json_object_get(job->phases, phase), name);
}

static void print_count(int64_t count, const char *noun)
{
    printf("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

int manifest_summarize(const struct job *job, struct fault *fault)
{
    bool dry_run = job->spec->dry_run;

    if (dry_run) {
        printf("%10s %8s  %s\n", "RECORDS", "SIZE", "SHARD");
        if (list_shards(job, stdout, print_row, fault) < 0)
            return -1;
    }
    print_count(figure(job, "sort", "records"), "record");
    if (figure(job, "sort", "samples") != figure(job, "sort", "records")) {
        fputs(" (", stdout);
        print_count(figure(job, "sort", "samples"), "sample");
        fputs(")", stdout);
    }
    fputs(" from ", stdout);
    print_count(figure(job, "extract", "shards"), "shard");
    fputs(dry_run ? " would go into " : " into ", stdout);
    print_count(figure(job, "sort", "shards"), "shard");
    if (!dry_run)
        printf(" (%s) in %s", size_format((uint64_t)figure(job, "create", "bytes")).text,
               duration_format(clock_wall() - job->started).text);
    if (figure(job, "create", "kept") > 0)
        printf(", %" PRId64 " already there", figure(job, "create", "kept"));
    if (job->warnings.count > 0) {
        fputs(", with ", stdout);
        print_count((int64_t)job->warnings.count, "warning");
    }
    if (dry_run)
        puts("; nothing was written");
    else
        printf("; see %s\n", SANITIZED(job->spec->manifest.text, PATH_MAX));
    return 0;
}
