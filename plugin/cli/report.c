/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/report.h"

#include <string.h>
#include <time.h>

#include "common/status/status.h"
#include "common/text/sanitize.h"
#include "common/verdict/format.h"
#include "common/wire/field.h"
#include "plugin/cli/details.h"
#include "plugin/cli/table.h"

#define LINE_SIZE 1024
#define RANGES_IN_A_LINE 6
#define GROUPS_MAX 8
#define ATTEMPTS_SHOWN 10

struct word report_time(int64_t time)
{
    time_t seconds = time / SECOND;
    struct word word = {""};
    struct tm local;

    if (time && localtime_r(&seconds, &local))
        strftime(word.text, sizeof(word.text), "%FT%T", &local);
    return word;
}

void report_ranks(const json_t *mesh, struct text *out)
{
    struct rankset ranks = {0};
    const char *status;
    json_t *set;

    json_object_foreach(json_object_get(mesh, "ranks"), status, set) {
        if (!json_is_string(set) || rankset_parse(&ranks, json_string_value(set), NULL) < 0)
            continue;
        text_add(out, "%s%s=", out->length ? " " : "", status);
        if (ranks.count > RANGES_IN_A_LINE)
            text_add(out, "#%u", rankset_size(&ranks));
        else
            rankset_format(&ranks, out);
    }
    rankset_clear(&ranks);
}

/* The ranks of `text` that are in `set`, or with `inside` false those that are not. */
static void select_ranks(struct rankset *out, const char *text, const struct rankset *set,
                         bool inside)
{
    struct rankset ranks = {0};

    rankset_parse(&ranks, text, NULL);
    rankset_clear(out);
    for (uint32_t r = rankset_next(&ranks, 0); r != RANK_NONE; r = rankset_next(&ranks, r + 1)) {
        if (rankset_has(set, r) == inside)
            rankset_add(out, r, r);
    }
    rankset_clear(&ranks);
}

/* Returns false if no rank is left in that field. */
static bool narrow_field(json_t *object, const char *key, const struct rankset *only)
{
    struct rankset ranks = {0};

    select_ranks(&ranks, field_text(object, key), only, true);
    json_object_set_new(object, key, field_from_ranks(&ranks));
    rankset_clear(&ranks);
    return *field_text(object, key) != '\0';
}

static void narrow(json_t *mesh, const struct rankset *only)
{
    json_t *ranks = json_object_get(mesh, "ranks");
    json_t *messages = json_object_get(mesh, "messages");

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (!narrow_field(ranks, status_name(status), only))
            json_object_del(ranks, status_name(status));
    }
    for (size_t i = json_array_size(messages); i-- > 0;) {
        if (!narrow_field(json_array_get(messages, i), "ranks", only))
            json_array_remove(messages, i);
    }
}

static void add_message(struct table *table, const json_t *entry)
{
    const char *message = field_text(entry, "message");
    int64_t duration = field_seconds(entry, "duration");

    if (duration)
        table_add(table, "%s for %s", *message ? message : "silent",
                  duration_format(duration).text);
    else
        table_add(table, "%s", *message ? message : field_text(entry, "progress"));
}

static void add_group(struct table *table, const json_t *mesh, const char *status,
                      const struct rankset *ranks, const json_t *entry)
{
    struct text text = {0};

    rankset_format(ranks, &text);
    table_add(table, "%s", field_text(mesh, "name"));
    table_add(table, "%s", status);
    table_add(table, "%u", rankset_size(ranks));
    table_add(table, "%s", text_string(&text));
    add_message(table, entry);
    text_clear(&text);
}

/* A row for each of the first few messages of a status, and one for its other ranks. */
static void add_status(struct table *table, const json_t *mesh, const char *status)
{
    struct rankset shown = {0};
    struct rankset ranks = {0};
    int groups = 0;
    json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(mesh, "messages"), i, entry) {
        if (field_is(entry, "status", status) && groups++ < GROUPS_MAX &&
            rankset_parse(&ranks, field_text(entry, "ranks"), NULL) == 0) {
            add_group(table, mesh, status, &ranks, entry);
            rankset_add_set(&shown, &ranks);
        }
    }
    select_ranks(&ranks, field_text(json_object_get(mesh, "ranks"), status), &shown, false);
    if (ranks.count > 0)
        add_group(table, mesh, status, &ranks, NULL);
    rankset_clear(&shown);
    rankset_clear(&ranks);
}

static void add_rank(struct table *table, const json_t *mesh, const json_t *rank)
{
    struct text coordinates = {0};
    const char *name;
    json_t *value;

    json_object_foreach(json_object_get(rank, "coordinates"), name, value)
        text_add(&coordinates, "%s%s=%d", coordinates.length ? "," : "", name,
                 (int)json_integer_value(value));
    table_add(table, "%s", field_text(mesh, "name"));
    table_add(table, "%d", (int)field_number(rank, "rank"));
    table_add(table, "%s", field_text(rank, "status"));
    table_add(table, "%s", field_text(rank, "node"));
    table_add(table, "%.0d", (int)field_number(rank, "pid"));
    table_add(table, "%s", text_string(&coordinates));
    table_add(table, "%s", report_time(field_seconds(rank, "started")).text);
    table_add(table, "%s", report_time(field_seconds(rank, "ended")).text);
    add_message(table, rank);
    text_clear(&coordinates);
}

static void add_mesh(struct table *table, const json_t *mesh)
{
    json_t *rank;
    size_t i;

    json_array_foreach(json_object_get(mesh, "details"), i, rank)
        add_rank(table, mesh, rank);
    for (enum status status = 0; !json_object_get(mesh, "details") && status < STATUS_COUNT;
         status++)
        add_status(table, mesh, status_name(status));
}

void report_heading(uint32_t job, const json_t *mesh, struct text *out)
{
    int size = (int)field_number(mesh, "size");
    size_t nodes = json_object_size(json_object_get(mesh, "layout"));
    const json_t *metrics = json_object_get(mesh, "metrics");

    text_add(out, "mesh %s (step %u.%d): %s %s %s, %d rank%s on %zu node%s",
             field_text(mesh, "name"), job, (int)field_number(mesh, "step"),
             field_text(mesh, "state"), field_is(mesh, "state", "running") ? "for" : "after",
             duration_format(field_seconds(metrics, "run_time")).text, size, size == 1 ? "" : "s",
             nodes, nodes == 1 ? "" : "s");
    if (field_number(mesh, "attempt") > 0)
        text_add(out, ", attempt %d, %s lost to failures", (int)field_number(mesh, "attempt"),
                 duration_format(field_seconds(metrics, "time_lost")).text);
    if (field_number(metrics, "respawns") > 0)
        text_add(out, ", %d respawned", (int)field_number(metrics, "respawns"));
}

static void print_heading(uint32_t job, const json_t *mesh)
{
    struct text heading = {0};

    report_heading(job, mesh, &heading);
    puts(SANITIZED(text_string(&heading), LINE_SIZE));
    text_clear(&heading);
}

static void print_line(const json_t *mesh, const char *label, const char *text)
{
    if (text && *text)
        printf("mesh %s: %s%s\n", SANITIZED(field_text(mesh, "name"), 128), label,
               SANITIZED(text, LINE_SIZE));
}

static void print_account(const json_t *mesh, bool whole)
{
    const json_t *attempts = json_object_get(mesh, "attempts");
    const json_t *verdict = json_object_get(mesh, "verdict");
    const json_t *abort = json_object_get(mesh, "abort");
    size_t count = json_array_size(attempts);
    struct text block = {0};
    json_t *warning;
    size_t i;

    print_line(mesh, "progress: ", field_text(mesh, "progress"));
    for (i = whole || count <= ATTEMPTS_SHOWN ? 0 : count - ATTEMPTS_SHOWN; i + 1 < count; i++) {
        const json_t *attempt = json_array_get(attempts, i);
        const char *headline = field_text(json_object_get(attempt, "verdict"), "headline");
        char label[64];

        snprintf(label, sizeof(label),
                 "attempt %d (step %d): ", (int)field_number(attempt, "attempt"),
                 (int)field_number(attempt, "step"));
        print_line(mesh, label, *headline ? headline : field_text(attempt, "state"));
    }
    if (json_is_object(verdict)) {
        struct verdict *decoded = verdict_decode(verdict);

        if (decoded)
            verdict_format(decoded, field_text(mesh, "name"), NULL, &block);
        verdict_destroy(decoded);
    }
    fputs(text_string(&block), stdout);
    text_clear(&block);
    if (!field_is(abort, "by", "verdict"))
        print_line(mesh, "aborted: ", field_text(abort, "reason"));
    json_array_foreach(json_object_get(json_object_get(mesh, "warnings"), "first"), i, warning)
        print_line(mesh, "warning: ", json_string_value(warning));
}

static void print_text(const struct call *call, uint32_t job, const json_t *meshes)
{
    static const char *const brief[] = {"MESH", "STATUS", "COUNT", "RANKS", "MESSAGE", NULL};
    static const char *const full[] = {"MESH",        "RANK",  "STATUS", "NODE",    "PID",
                                       "COORDINATES", "START", "END",    "MESSAGE", NULL};
    struct table table = {.headers = call_flag(call, "long") ? full : brief};
    bool bare = call_flag(call, "parsable2") || call_flag(call, "noheader");
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        add_mesh(&table, mesh);
        if (bare)
            continue;
        if (i > 0)
            putchar('\n');
        print_heading(job, mesh);
        table_print(&table, call);
        print_account(mesh, call_flag(call, "long"));
    }
    if (bare)
        table_print(&table, call);
}

void report_json(uint32_t job, json_t *meshes)
{
    call_print_json(
        json_pack("{si sI sO}", "version", 1, "job", (json_int_t)job, "meshes", meshes));
}

void report_print(const struct call *call, uint32_t job, json_t *meshes, const struct rankset *only)
{
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        if (call_flag(call, "long"))
            json_object_set_new(mesh, "details", details_of(mesh, only));
        json_object_del(mesh, "columns");
        json_object_del(mesh, "version");
        if (only)
            narrow(mesh, only);
    }
    if (call_flag(call, "json"))
        report_json(job, meshes);
    else
        print_text(call, job, meshes);
}
