/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh checkpoint inspect and verify. Both only read, and take no lock: a job may be writing. */
#include <inttypes.h>
#include <unistd.h>

#include "common/checkpoint/boundary_list.h"
#include "common/checkpoint/part_file.h"
#include "common/status/rankset.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/table.h"

#define PROBLEMS_SHOWN 10
#define BAD_PARTS_MAX 65536 /* a stray file name can state any number of ranks */
#define TRIES_MAX 5

static const char *const status_names[] = {
    [BOUNDARY_PARTIAL] = "partial",
    [BOUNDARY_COMMITTED] = "committed",
    [BOUNDARY_FENCED] = "fenced",
};

/* The totals over the parts of one boundary. */
struct part_totals {
    struct rankset good;
    json_t *problems;
    json_t *states; /* those of the lowest good rank */
    char label[PART_LABEL_SIZE];
    uint64_t bytes;
    int64_t saved;
    uint32_t bad_parts;
    bool damaged;
    bool unreadable;
};

static json_t *describe_states(const struct state_list *state_list)
{
    json_t *states = json_array();

    for (size_t i = 0; i < state_list_count(state_list); i++) {
        const struct state *state = state_list_at(state_list, i);

        json_array_append_new(
            states, json_pack("{ss ss ss ss sI sI sI}", "name", state->name, "kind",
                              state->stride ? "growing" : "whole", "type", state->type, "buffer",
                              state->buffer, "offset", (json_int_t)state->offset, "size",
                              (json_int_t)state->size, "stride", (json_int_t)state->stride));
    }
    return states;
}

static void add_problem(struct part_totals *totals, const struct error *error)
{
    if (json_array_size(totals->problems) < PROBLEMS_SHOWN)
        json_array_append_new(totals->problems,
                              json_string(SANITIZED(error->text, sizeof(error->text))));
}

static void count_good(struct part_totals *totals, const struct part_header *header)
{
    struct byteplan plan;

    rankset_add(&totals->good, header->rank, header->rank);
    byteplan_make(&plan, header->state_list,
                  (struct byteplan_scope){.boundary = header->boundary.number}, NULL);
    totals->bytes += plan.size;
    byteplan_clear(&plan);
    if (header->saved > totals->saved)
        totals->saved = header->saved;
    if (!totals->states) {
        totals->states = describe_states(header->state_list);
        sanitize_string(totals->label, sizeof(totals->label), header->label);
    }
}

/* Only a committed boundary is expected to have all its parts. */
static void count_bad(struct part_totals *totals, bool committed, const struct error *error)
{
    totals->bad_parts++;
    if (!committed)
        return;
    if (part_file_is_damage(errno))
        totals->damaged = true;
    else
        totals->unreadable = true;
    add_problem(totals, error);
}

static void count_part(struct part_totals *totals, const struct folder *folder,
                       const struct boundary_info *info, uint32_t rank, bool verify)
{
    bool committed = info->status == BOUNDARY_COMMITTED;
    struct error error;
    struct part_file part;

    if (part_file_open(&part, folder, &info->boundary, rank, &error) == 0 &&
        (!verify || !committed || part_file_read(&part, NULL, &error) == 0))
        count_good(totals, &part.header);
    else
        count_bad(totals, committed, &error);
    if (*part.copy_error.text) {
        error_set(&error, "%s; its other copy is whole, and the next save mends it",
                  part.copy_error.text);
        add_problem(totals, &error);
    }
    part_file_close(&part);
}

/* NULL if a running job has pruned the boundary meanwhile. */
static json_t *describe_boundary(const struct folder *folder, const struct boundary_info *info,
                                 bool verify)
{
    const struct boundary *boundary = &info->boundary;
    struct part_totals totals = {.problems = json_array()};

    for (uint32_t rank = 0; rank < boundary->size && totals.bad_parts < BAD_PARTS_MAX; rank++)
        count_part(&totals, folder, info, rank, verify);

    const char *state = totals.damaged      ? "damaged"
                        : totals.unreadable ? "unreadable"
                                            : status_names[info->status];
    json_t *view = json_pack(
        "{sI sI ss sI so sI so ss so so}", "boundary", (json_int_t)boundary->number, "epoch",
        (json_int_t)boundary->epoch, "state", state, "size", (json_int_t)boundary->size, "ranks",
        field_from_ranks(&totals.good), "bytes", (json_int_t)totals.bytes, "saved",
        totals.saved ? field_from_seconds(totals.saved) : json_null(), "label", totals.label,
        "problems", totals.problems, "states", totals.states ? totals.states : json_array());

    rankset_clear(&totals.good);
    if (totals.bad_parts == 0 ||
        access(folder_path(folder, folder_entry_of(boundary)).text, F_OK) == 0)
        return view;
    json_decref(view);
    return NULL;
}

static json_t *list_set_aside(const struct folder *folder, const struct boundary_list *list)
{
    json_t *names = json_array();

    for (size_t i = 0; i < list->entry_count; i++) {
        struct path path = folder_path(folder, list->entries[i]);

        if (list->entries[i].kind == ENTRY_ASIDE)
            json_array_append_new(names, json_string(folder_relative(folder, &path)));
    }
    return names;
}

static json_t *describe_folder(const struct folder *folder, const struct boundary_list *list,
                               bool verify)
{
    json_t *boundaries = json_array();
    int64_t newest = 0;

    for (size_t i = 0; i < list->count; i++) {
        json_t *view = describe_boundary(folder, &list->boundaries[i], verify);

        if (field_is(view, "state", "committed"))
            newest = field_number(view, "boundary");
        else if (field_is(view, "state", "unreadable"))
            newest = 0; /* a restore does not fall back past it */
        json_array_append_new(boundaries, view);
    }
    return json_pack("{si sI ss sI ss? sb so so}", "version", 1, "epoch",
                     (json_int_t)list->last_epoch, "folder", SANITIZED(folder->path, PATH_MAX),
                     "newest", (json_int_t)newest, "in_use_by",
                     boundary_list_is_locked(list, folder) > 0 ? list->deed.holder : NULL,
                     "deed_damaged", list->deed_epoch > 0 && list->deed.epoch == 0, "boundaries",
                     boundaries, "set_aside", list_set_aside(folder, list));
}

static void print_boundaries(const struct command_args *args, const json_t *boundaries)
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
                  field_seconds(view, "saved") ? display_time(field_seconds(view, "saved")).text
                                               : "-");
    }
    table_print(&table, args);
}

static void print_states(const struct command_args *args, const json_t *report)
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
    table_print(&table, args);
}

/* Prints the problems on stderr, and returns whether there are any. */
static bool print_problems(const struct folder *folder, const json_t *report)
{
    bool wrong = field_flag(report, "deed_damaged");
    const json_t *view;
    const json_t *problem;
    size_t i;
    size_t j;

    if (wrong)
        command_fail(EXIT_NO, "the deed of %s is damaged: the next run will write a new one",
                     folder->shown);
    json_array_foreach(json_object_get(report, "boundaries"), i, view) {
        json_array_foreach(json_object_get(view, "problems"), j, problem) {
            command_fail(EXIT_NO, "%s", json_string_value(problem));
            wrong = true;
        }
    }
    if (field_number(report, "newest") > 0)
        return wrong;
    command_fail(EXIT_NO, "%s has no boundary that can be restored", folder->shown);
    return true;
}

static void print_report(const struct command_args *args, json_t *report, bool verify)
{
    const json_t *name;
    size_t i;

    if (args_flag(args, "json")) {
        command_print_json(json_incref(report));
        return;
    }
    if (!verify && args_flag(args, "states")) {
        print_states(args, report);
        return;
    }
    print_boundaries(args, json_object_get(report, "boundaries"));
    if (args_flag(args, "noheader") || args_flag(args, "parsable2"))
        return;
    json_array_foreach(json_object_get(report, "set_aside"), i, name)
        printf("%s was set aside, and stays until you remove it.\n", json_string_value(name));
    if (*field_text(report, "in_use_by"))
        printf("In use by %s.\n", field_text(report, "in_use_by"));
    if (verify && field_number(report, "newest") > 0)
        printf("A restore gets boundary %" PRId64 ".\n", field_number(report, "newest"));
}

/* A job that saves often can prune all listed boundaries before they are read, so retry. */
static json_t *read_report(const struct folder *folder, bool verify, struct error *error)
{
    json_t *report = NULL;

    for (int tries = 0; tries < TRIES_MAX; tries++) {
        struct boundary_list list;

        json_decref(report);
        if (boundary_list_read(&list, folder, error) < 0)
            return NULL;
        report = describe_folder(folder, &list, verify);
        boundary_list_clear(&list);
        if (field_number(report, "newest") > 0 || !*field_text(report, "in_use_by"))
            break;
    }
    return report;
}

static int run(const struct command_args *args)
{
    bool verify = args->command == &checkpoint_verify_command;
    struct folder folder;
    struct error error;
    json_t *report = folder_open(&folder, args->operands[0], false, &error) < 0
                         ? NULL
                         : read_report(&folder, verify, &error);

    if (!report)
        return command_fail(EXIT_USAGE, "%s", error.text);
    if (field_number(report, "epoch") == 0) {
        json_decref(report);
        return command_fail(EXIT_NO,
                            "%s holds no checkpoint: give the folder that the program opened",
                            folder.shown);
    }
    print_report(args, report, verify);
    fflush(stdout);

    bool wrong = print_problems(&folder, report);

    json_decref(report);
    return verify && wrong ? EXIT_NO : EXIT_YES;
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
    .run = run,
};

const struct command checkpoint_verify_command = {
    .name = "checkpoint verify",
    .operands = "DIR",
    .summary = "Check every committed byte against its checksum",
    .least_operands = 1,
    .most_operands = 1,
    .flags = (const struct flag[]){FLAGS_TABLE, {0}},
    .run = run,
};
