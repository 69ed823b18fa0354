/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh checkpoint inspect and verify. Both only read, and take no lock: a job may be writing. */
#include <inttypes.h>
#include <unistd.h>

#include "common/status/rankset.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "contrib/libsmesh/claim.h"
#include "contrib/libsmesh/part.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/report.h"
#include "plugin/cli/table.h"

#define PROBLEMS_SHOWN 10
#define BAD_PARTS_MAX 65536 /* a stray file name can state any number of ranks */
#define LOOKS_MAX 5

static const char *const standings[] = {
    [STANDING_PARTIAL] = "partial",
    [STANDING_COMMITTED] = "committed",
    [STANDING_FENCED] = "fenced",
};

/* The totals over the parts of one boundary. */
struct tally {
    struct rankset good;
    json_t *problems;
    json_t *states; /* those of the lowest good rank */
    char label[MANIFEST_LABEL_SIZE];
    uint64_t bytes;
    int64_t saved;
    uint32_t bad_parts;
    bool damaged;
    bool unreadable;
};

static json_t *describe_states(const struct layout *layout)
{
    json_t *states = json_array();

    for (size_t i = 0; i < layout_count(layout); i++) {
        const struct state *state = layout_state(layout, i);

        json_array_append_new(
            states, json_pack("{ss ss ss ss sI sI sI}", "name", state->name, "kind",
                              state->stride ? "growing" : "whole", "type", state->type, "buffer",
                              state->buffer, "offset", (json_int_t)state->offset, "size",
                              (json_int_t)state->size, "stride", (json_int_t)state->stride));
    }
    return states;
}

static void add_problem(struct tally *tally, const struct error *error)
{
    if (json_array_size(tally->problems) < PROBLEMS_SHOWN)
        json_array_append_new(tally->problems,
                              json_string(SANITIZED(error->text, sizeof(error->text))));
}

static void count_good(struct tally *tally, const struct manifest *manifest)
{
    struct byteplan plan;

    rankset_add(&tally->good, manifest->rank, manifest->rank);
    byteplan_make(&plan, manifest->layout,
                  (struct byteplan_scope){.boundary = manifest->boundary.number}, NULL);
    tally->bytes += plan.size;
    byteplan_clear(&plan);
    if (manifest->saved > tally->saved)
        tally->saved = manifest->saved;
    if (!tally->states) {
        tally->states = describe_states(manifest->layout);
        sanitize_string(tally->label, sizeof(tally->label), manifest->label);
    }
}

/* Only a committed boundary is expected to have all its parts. */
static void count_bad(struct tally *tally, bool committed, const struct error *error)
{
    tally->bad_parts++;
    if (!committed)
        return;
    if (part_is_damage(errno))
        tally->damaged = true;
    else
        tally->unreadable = true;
    add_problem(tally, error);
}

static void count_part(struct tally *tally, const struct folder *folder,
                       const struct listing *listing, uint32_t rank, bool deep)
{
    bool committed = listing->standing == STANDING_COMMITTED;
    struct error error;
    struct part part;

    if (part_open(&part, folder, &listing->boundary, rank, &error) == 0 &&
        (!deep || !committed || part_read(&part, NULL, &error) == 0))
        count_good(tally, &part.manifest);
    else
        count_bad(tally, committed, &error);
    if (*part.flaw.text) {
        error_set(&error, "%s; its other copy is whole, and the next save mends it",
                  part.flaw.text);
        add_problem(tally, &error);
    }
    part_close(&part);
}

/* NULL if a running job has pruned the boundary meanwhile. */
static json_t *describe_boundary(const struct folder *folder, const struct listing *listing,
                                 bool deep)
{
    const struct boundary *boundary = &listing->boundary;
    struct tally tally = {.problems = json_array()};

    for (uint32_t rank = 0; rank < boundary->size && tally.bad_parts < BAD_PARTS_MAX; rank++)
        count_part(&tally, folder, listing, rank, deep);

    const char *state = tally.damaged      ? "damaged"
                        : tally.unreadable ? "unreadable"
                                           : standings[listing->standing];
    json_t *view = json_pack(
        "{sI sI ss sI so sI so ss so so}", "boundary", (json_int_t)boundary->number, "epoch",
        (json_int_t)boundary->epoch, "state", state, "size", (json_int_t)boundary->size, "ranks",
        field_from_ranks(&tally.good), "bytes", (json_int_t)tally.bytes, "saved",
        tally.saved ? field_from_seconds(tally.saved) : json_null(), "label", tally.label,
        "problems", tally.problems, "states", tally.states ? tally.states : json_array());

    rankset_clear(&tally.good);
    if (tally.bad_parts == 0 ||
        access(folder_path(folder, folder_entry_of(boundary)).text, F_OK) == 0)
        return view;
    json_decref(view);
    return NULL;
}

static json_t *name_those_set_aside(const struct folder *folder, const struct catalog *catalog)
{
    json_t *names = json_array();

    for (size_t i = 0; i < catalog->entry_count; i++) {
        struct path path = folder_path(folder, catalog->entries[i]);

        if (catalog->entries[i].kind == ENTRY_ASIDE)
            json_array_append_new(names, json_string(folder_relative(folder, &path)));
    }
    return names;
}

static json_t *describe_folder(const struct folder *folder, const struct catalog *catalog,
                               bool deep)
{
    json_t *boundaries = json_array();
    int64_t newest = 0;

    for (size_t i = 0; i < catalog->count; i++) {
        json_t *view = describe_boundary(folder, &catalog->listings[i], deep);

        if (field_is(view, "state", "committed"))
            newest = field_number(view, "boundary");
        else if (field_is(view, "state", "unreadable"))
            newest = 0; /* a restore does not fall back past it */
        json_array_append_new(boundaries, view);
    }
    return json_pack("{si sI ss sI ss? sb so so}", "version", 1, "epoch",
                     (json_int_t)catalog->last_epoch, "folder", SANITIZED(folder->path, PATH_MAX),
                     "newest", (json_int_t)newest, "in_use_by",
                     claim_is_live(catalog, folder) > 0 ? catalog->deed.holder : NULL,
                     "deed_damaged", catalog->deed_epoch > 0 && catalog->deed.epoch == 0,
                     "boundaries", boundaries, "set_aside", name_those_set_aside(folder, catalog));
}

static void print_boundaries(const struct call *call, const json_t *boundaries)
{
    struct table table = {.headers = (const char *const[]){"BOUNDARY", "STATE", "RANKS", "OF",
                                                           "BYTES", "SAVED", NULL}};
    const json_t *view;
    size_t i;

    json_array_foreach(boundaries, i, view) {
        table_add(&table, "%" PRId64, field_number(view, "boundary"));
        table_add(&table, "%s", field_text(view, "state"));
        table_add(&table, "%s", *field_text(view, "ranks") ? field_text(view, "ranks") : "-");
        table_add(&table, "%" PRId64, field_number(view, "size"));
        table_add(&table, "%s", size_format((uint64_t)field_number(view, "bytes")).text);
        table_add(&table, "%s",
                  field_seconds(view, "saved") ? report_time(field_seconds(view, "saved")).text
                                               : "-");
    }
    table_print(&table, call);
}

static void print_states(const struct call *call, const json_t *report)
{
    struct table table = {
        .headers = (const char *const[]){"NAME", "KIND", "TYPE", "BYTES", "STRIDE", NULL}};
    const json_t *states = NULL;
    const json_t *item;
    size_t i;

    json_array_foreach(json_object_get(report, "boundaries"), i, item) {
        if (field_is(item, "state", "committed"))
            states = json_object_get(item, "states");
    }
    json_array_foreach(states, i, item) {
        uint64_t stride = (uint64_t)field_number(item, "stride");

        table_add(&table, "%s", field_text(item, "name"));
        table_add(&table, "%s", field_text(item, "kind"));
        table_add(&table, "%s", field_text(item, "type"));
        table_add(&table, "%" PRIu64,
                  stride ? stride * (uint64_t)field_number(report, "newest")
                         : (uint64_t)field_number(item, "size"));
        table_add(&table, "%" PRIu64, stride);
    }
    table_print(&table, call);
}

/* Prints the problems on stderr, and returns whether there are any. */
static bool complain(const struct folder *folder, const json_t *report)
{
    bool wrong = field_flag(report, "deed_damaged");
    const json_t *view;
    const json_t *problem;
    size_t i;
    size_t j;

    if (wrong)
        call_fail(EXIT_NO, "the deed of %s is damaged: the next run will write a new one",
                  folder->shown);
    json_array_foreach(json_object_get(report, "boundaries"), i, view) {
        json_array_foreach(json_object_get(view, "problems"), j, problem) {
            call_fail(EXIT_NO, "%s", json_string_value(problem));
            wrong = true;
        }
    }
    if (field_number(report, "newest") > 0)
        return wrong;
    call_fail(EXIT_NO, "%s has no boundary that can be restored", folder->shown);
    return true;
}

static void print_report(const struct call *call, json_t *report, bool deep)
{
    const json_t *name;
    size_t i;

    if (call_flag(call, "json")) {
        call_print_json(json_incref(report));
        return;
    }
    if (!deep && call_flag(call, "states")) {
        print_states(call, report);
        return;
    }
    print_boundaries(call, json_object_get(report, "boundaries"));
    if (call_flag(call, "noheader") || call_flag(call, "parsable2"))
        return;
    json_array_foreach(json_object_get(report, "set_aside"), i, name)
        printf("%s was set aside, and stays until you remove it.\n", json_string_value(name));
    if (*field_text(report, "in_use_by"))
        printf("In use by %s.\n", field_text(report, "in_use_by"));
    if (deep && field_number(report, "newest") > 0)
        printf("A restore gets boundary %" PRId64 ".\n", field_number(report, "newest"));
}

/* A job that saves often can prune all listed boundaries before they are read, so retry. */
static json_t *survey(const struct folder *folder, bool deep, struct error *error)
{
    json_t *report = NULL;

    for (int look = 0; look < LOOKS_MAX; look++) {
        struct catalog catalog;

        json_decref(report);
        if (catalog_read(&catalog, folder, error) < 0)
            return NULL;
        report = describe_folder(folder, &catalog, deep);
        catalog_clear(&catalog);
        if (field_number(report, "newest") > 0 || !*field_text(report, "in_use_by"))
            break;
    }
    return report;
}

static int examine(const struct call *call, bool deep)
{
    struct folder folder;
    struct error error;
    json_t *report = folder_open(&folder, call->operands[0], false, &error) < 0
                         ? NULL
                         : survey(&folder, deep, &error);

    if (!report)
        return call_fail(EXIT_USAGE, "%s", error.text);
    if (field_number(report, "epoch") == 0) {
        json_decref(report);
        return call_fail(EXIT_NO, "%s holds no checkpoint: give the folder that the program opened",
                         folder.shown);
    }
    print_report(call, report, deep);
    fflush(stdout);

    bool wrong = complain(&folder, report);

    json_decref(report);
    return deep && wrong ? EXIT_NO : EXIT_YES;
}

static int run_inspect(const struct call *call)
{
    return examine(call, false);
}

static int run_verify(const struct call *call)
{
    return examine(call, true);
}

const struct command checkpoint_inspect_command = {
    .name = "checkpoint inspect",
    .operands = "DIR",
    .summary = "List the boundaries in a checkpoint folder",
    .least_operands = 1,
    .most_operands = 1,
    .flags = (const struct flag[]){{"states", NULL, "list rank 0's states at the newest boundary"},
                                   FLAGS_TABLE,
                                   {0}},
    .run = run_inspect,
};

const struct command checkpoint_verify_command = {
    .name = "checkpoint verify",
    .operands = "DIR",
    .summary = "Check every committed byte against its checksum",
    .least_operands = 1,
    .most_operands = 1,
    .flags = (const struct flag[]){FLAGS_TABLE, {0}},
    .run = run_verify,
};
