/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/display.h"

#include <time.h>

#include "common/options/shape.h"
#include "common/status/status.h"
#include "common/text/sanitize.h"
#include "common/verdict/format.h"
#include "common/wire/field.h"
#include "plugin/cli/table.h"

#define LINE_SIZE 1024
#define RANGES_IN_A_LINE 6
#define GROUPS_MAX 8
#define ATTEMPTS_SHOWN 10

struct word display_time(int64_t time)
{
    time_t seconds = time / SECOND;
    struct word word = {""};
    struct tm local;

    if (time && localtime_r(&seconds, &local))
        strftime(word.text, sizeof(word.text), "%FT%T", &local);
    return word;
}

void display_ranks(const json_t *mesh, struct text *out)
{
    struct rankset ranks = {0};
    const char *status;
    json_t *set;

    json_object_foreach(json_object_get(mesh, "ranks"), status, set) {
        if (!json_is_string(set) || rankset_parse(&ranks, json_string_value(set), NULL) < 0)
            continue;
        text_add_item(out, " ", "%s=", status);
        if (ranks.count > RANGES_IN_A_LINE)
            text_add(out, "#%u", rankset_size(&ranks));
        else
            rankset_format(&ranks, out);
    }
    rankset_clear(&ranks);
}

/* Selects the ranks of `text` that are in `set`, or if `inside` is false, that are not. */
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
static bool filter_ranks_field(json_t *object, const char *key, const struct rankset *only)
{
    struct rankset ranks = {0};

    select_ranks(&ranks, field_text(object, key), only, true);
    json_object_set_new(object, key, field_from_ranks(&ranks));
    rankset_clear(&ranks);
    return *field_text(object, key) != '\0';
}

static void filter_ranks(json_t *mesh, const struct rankset *only)
{
    json_t *ranks = json_object_get(mesh, "ranks");
    json_t *messages = json_object_get(mesh, "messages");

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (!filter_ranks_field(ranks, status_name(status), only))
            json_object_del(ranks, status_name(status));
    }
    for (size_t i = json_array_size(messages); i-- > 0;) {
        if (!filter_ranks_field(json_array_get(messages, i), "ranks", only))
            json_array_remove(messages, i);
    }
}

/* Sets one field in the row of each rank in a set. */
static void set_column(json_t *rows, const char *ranks_text, const char *key, json_t *value)
{
    struct rankset ranks = {0};

    if (ranks_text && value)
        rankset_parse(&ranks, ranks_text, NULL);
    for (uint32_t r = rankset_next(&ranks, 0); r < json_array_size(rows);
         r = rankset_next(&ranks, r + 1))
        json_object_set(json_array_get(rows, r), key, value);
    rankset_clear(&ranks);
}

/* The same for each entry of {VALUE: RANKS}. */
static void set_column_from_sets(json_t *rows, json_t *sets, const char *key)
{
    const char *name;
    json_t *ranks;

    json_object_foreach(sets, name, ranks) {
        json_t *value = json_string(name);

        set_column(rows, json_string_value(ranks), key, value);
        json_decref(value);
    }
}

static json_t *create_row(const json_t *mesh, const struct shape *shape, uint32_t rank)
{
    const json_t *columns = json_object_get(mesh, "columns");
    json_t *pid = field_at(columns, "pid", rank);
    json_t *coordinates = json_object();

    for (size_t i = 0; i < shape->count; i++)
        json_object_set_new(coordinates, shape->dimensions[i].name,
                            json_integer(shape_coordinate(shape, rank, i)));
    return json_pack("{sI sn sn sO? sO? sO? sO? sn sn sO? so}", "rank", (json_int_t)rank, "status",
                     "node", "pid", json_integer_value(pid) ? pid : NULL, "incarnation",
                     field_at(columns, "incarnation", rank), "started",
                     field_at(columns, "started", rank), "ended", field_at(columns, "ended", rank),
                     "message", "duration", "progress", field_at(columns, "progress", rank),
                     "coordinates", coordinates);
}

/* The "details" of --long: an object for each rank, or for each in `only` if that is not NULL. */
static json_t *rank_details(const json_t *mesh, const struct rankset *only)
{
    uint32_t size =
        (uint32_t)json_array_size(json_object_get(json_object_get(mesh, "columns"), "pid"));
    struct shape shape = {0};
    json_t *rows = json_array();
    json_t *entry;
    size_t i;

    shape_fit(&shape, field_text(json_object_get(mesh, "settings"), "shape"), size, NULL);
    for (uint32_t rank = 0; rank < size; rank++)
        json_array_append_new(
            rows, !only || rankset_has(only, rank) ? create_row(mesh, &shape, rank) : json_null());
    set_column_from_sets(rows, json_object_get(mesh, "ranks"), "status");
    set_column_from_sets(rows, json_object_get(mesh, "layout"), "node");
    json_array_foreach(json_object_get(mesh, "messages"), i, entry) {
        set_column(rows, field_text(entry, "ranks"), "message", json_object_get(entry, "message"));
        set_column(rows, field_text(entry, "ranks"), "duration",
                   json_object_get(entry, "duration"));
    }

    json_t *chosen = json_array();

    json_array_foreach(rows, i, entry) {
        if (json_is_object(entry))
            json_array_append(chosen, entry);
    }
    json_decref(rows);
    return chosen;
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

/* Adds a row for each of the first few messages of a status, and one row for its other ranks. */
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
        text_add_item(&coordinates, ",", "%s=%d", name, (int)json_integer_value(value));
    table_add(table, "%s", field_text(mesh, "name"));
    table_add(table, "%d", (int)field_number(rank, "rank"));
    table_add(table, "%s", field_text(rank, "status"));
    table_add(table, "%s", field_text(rank, "node"));
    table_add(table, "%.0d", (int)field_number(rank, "pid"));
    table_add(table, "%s", text_string(&coordinates));
    table_add(table, "%s", display_time(field_seconds(rank, "started")).text);
    table_add(table, "%s", display_time(field_seconds(rank, "ended")).text);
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

void display_heading(uint32_t job, const json_t *mesh, struct text *out)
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

static void print_line(const json_t *mesh, const char *label, const char *text)
{
    if (text && *text)
        printf("mesh %s: %s%s\n", SANITIZED(field_text(mesh, "name"), 128), label,
               SANITIZED(text, LINE_SIZE));
}

bool display_verdict(const json_t *mesh, struct text *out)
{
    struct verdict *verdict = verdict_decode(json_object_get(mesh, "verdict"));

    if (!verdict)
        return false;
    verdict_format(verdict, field_text(mesh, "name"), NULL, out);
    verdict_destroy(verdict);
    return true;
}

static void print_earlier_attempt(const json_t *mesh, const json_t *attempt)
{
    struct verdict *verdict = verdict_decode(json_object_get(attempt, "verdict"));
    char label[64];

    snprintf(label, sizeof(label), "attempt %d (step %d): ", (int)field_number(attempt, "attempt"),
             (int)field_number(attempt, "step"));
    print_line(mesh, label,
               verdict ? text_string(&verdict->headline) : field_text(attempt, "state"));
    verdict_destroy(verdict);
}

static void print_footer(const json_t *mesh, bool all_attempts)
{
    const json_t *attempts = json_object_get(mesh, "attempts");
    struct abort abort = abort_decode(json_object_get(mesh, "abort"));
    size_t count = json_array_size(attempts);
    struct text block = {0};
    json_t *warning;
    size_t i;

    print_line(mesh, "progress: ", field_text(mesh, "progress"));
    for (i = all_attempts || count <= ATTEMPTS_SHOWN ? 0 : count - ATTEMPTS_SHOWN; i + 1 < count;
         i++)
        print_earlier_attempt(mesh, json_array_get(attempts, i));
    display_verdict(mesh, &block);
    fputs(text_string(&block), stdout);
    text_clear(&block);
    if (abort.by != ABORT_BY_VERDICT)
        print_line(mesh, "aborted: ", abort.reason);
    json_array_foreach(json_object_get(json_object_get(mesh, "warnings"), "first"), i, warning)
        print_line(mesh, "warning: ", json_string_value(warning));
}

static void print_text(const struct command_args *args, uint32_t job, const json_t *meshes)
{
    static const char *const brief[] = {"MESH", "STATUS", "COUNT", "RANKS", "MESSAGE", NULL};
    static const char *const full[] = {"MESH",        "RANK",  "STATUS", "NODE",    "PID",
                                       "COORDINATES", "START", "END",    "MESSAGE", NULL};
    struct table table = {.headers = args_flag(args, "long") ? full : brief};
    bool bare = args_flag(args, "parsable2") || args_flag(args, "noheader");
    struct text heading = {0};
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        add_mesh(&table, mesh);
        if (bare)
            continue;
        if (i > 0)
            putchar('\n');
        display_heading(job, mesh, &heading);
        puts(SANITIZED(text_string(&heading), LINE_SIZE));
        text_clear(&heading);
        table_print(&table, args);
        print_footer(mesh, args_flag(args, "long"));
    }
    if (bare)
        table_print(&table, args);
}

void display_json(uint32_t job, json_t *meshes)
{
    command_print_json(
        json_pack("{si sI sO}", "version", 1, "job", (json_int_t)job, "meshes", meshes));
}

void display_meshes(const struct command_args *args, uint32_t job, json_t *meshes,
                    const struct rankset *only)
{
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        if (args_flag(args, "long"))
            json_object_set_new(mesh, "details", rank_details(mesh, only));
        json_object_del(mesh, "columns");
        json_object_del(mesh, "version");
        if (only)
            filter_ranks(mesh, only);
    }
    if (args_flag(args, "json"))
        display_json(job, meshes);
    else
        print_text(args, job, meshes);
}

static void describe_status(const json_t *event, struct text *out)
{
    const char *message = field_text(event, "message");

    text_add(out, "%s %s%s%s", field_text(event, "status"), field_text(event, "ranks"),
             *message ? ": " : "", message);
    if (field_seconds(event, "duration"))
        text_add(out, "%s for %s", *message ? "" : ": silent",
                 duration_format(field_seconds(event, "duration")).text);
}

void display_event(const json_t *event, struct text *out)
{
    if (*field_text(event, "name"))
        text_add(out, "mesh %s: ", field_text(event, "name"));
    if (field_is(event, "event", "status"))
        describe_status(event, out);
    else if (field_is(event, "event", "start"))
        text_add(out, "attempt %d starts as step %d, with size %d",
                 (int)field_number(event, "attempt"), (int)field_number(event, "step"),
                 (int)field_number(event, "size"));
    else if (field_is(event, "event", "end"))
        text_add(out, "attempt %d %s", (int)field_number(event, "attempt"),
                 field_text(event, "state"));
    else if (field_is(event, "event", "close"))
        text_add(out, "closed");
    else
        text_add(out, "%s: %s", field_text(event, "event"), field_text(event, "text"));
}
