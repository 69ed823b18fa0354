/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh list: lists the user's live and recent meshes. */
#include <unistd.h>

#include "common/wire/field.h"
#include "plugin/cli/cluster_conf.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/job_reader.h"
#include "plugin/cli/table.h"
#include "plugin/slurm/conf.h"

#define RECENT_JOBS 20

/* Takes the reference to `meshes`. */
static void add_rows(json_t *rows, uint32_t job, const char *label, json_t *meshes)
{
    static const char *const keys[] = {"name",  "step",    "attempt", "size", "state",
                                       "ranks", "verdict", "started", "ended"};
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        json_t *row = json_pack("{sI ss}", "job", (json_int_t)job, "label", label);

        for (size_t k = 0; k < sizeof(keys) / sizeof(*keys); k++)
            json_object_set(row, keys[k], json_object_get(mesh, keys[k]));
        json_array_append_new(rows, row);
    }
    json_decref(meshes);
}

static int add_job(json_t *rows, const char *job, struct error *error)
{
    struct job_reader reader = {.name = job};
    json_t *meshes = job_reader_open(&reader, error) == 0
                         ? job_reader_meshes(&reader, &(struct mesh_filter){.brief = true}, error)
                         : NULL;

    job_reader_close(&reader);
    add_rows(rows, reader.id, job, meshes);
    return meshes ? 0 : -1;
}

/* Lists the latest records, and then the running jobs, whose records may be on another host. */
static void add_all(json_t *rows, bool all)
{
    struct path state;
    struct error error;
    json_t *heads = conf_state(&state, false, NULL) == 0 ? record_list(&state, NULL) : NULL;
    json_t *running = job_list_running(getuid());
    size_t count = json_array_size(heads);
    const char *label;
    json_t *restarts;

    for (size_t i = all || count < RECENT_JOBS ? 0 : count - RECENT_JOBS; i < count; i++) {
        const json_t *head = json_array_get(heads, i);
        struct record record;

        if (json_equal(json_object_get(running, field_text(head, "label")),
                       json_object_get(head, "restarts")))
            continue;
        record_open(&record, &state, field_text(head, "folder"));
        add_rows(rows, (uint32_t)field_number(head, "job"), field_text(head, "label"),
                 job_reader_meshes_of_record(&record, &(struct mesh_filter){0}, false));
    }
    json_object_foreach(running, label, restarts)
        add_job(rows, label, &error);
    json_decref(heads);
    json_decref(running);
}

static void print_rows(const struct command_args *args, const json_t *rows)
{
    struct table table = {.headers = (const char *const[]){"JOB", "MESH", "STEP", "ATTEMPT", "SIZE",
                                                           "STATE", "START", "RANKS", NULL}};
    json_t *row;
    size_t i;

    json_array_foreach(rows, i, row) {
        struct text ranks = {0};

        display_ranks(row, &ranks);
        table_add(&table, "%s", field_text(row, "label"));
        table_add(&table, "%s", field_text(row, "name"));
        table_add(&table, "%d", (int)field_number(row, "step"));
        table_add(&table, "%d", (int)field_number(row, "attempt"));
        table_add(&table, "%d", (int)field_number(row, "size"));
        table_add(&table, "%s", field_text(row, "state"));
        table_add(&table, "%s", display_time(field_seconds(row, "started")).text);
        table_add(&table, "%s", text_string(&ranks));
        text_clear(&ranks);
    }
    table_print(&table, args);
}

static int run(const struct command_args *args)
{
    const char *job = args->operands[0];
    struct error error;

    if (job && !job_of_operand(job))
        return EXIT_USAGE;

    json_t *rows = json_array();
    int status = EXIT_YES;

    cluster_conf_load();
    if (!job)
        add_all(rows, args_flag(args, "all"));
    else if (add_job(rows, job, &error) < 0)
        status = command_fail(EXIT_NO, "%s", error.text);
    if (status == EXIT_YES && args_flag(args, "json"))
        command_print_json(json_pack("{si sO}", "version", 1, "meshes", rows));
    else if (status == EXIT_YES)
        print_rows(args, rows);
    json_decref(rows);
    return status;
}

const struct command list_command = {
    .name = "list",
    .operands = "[JOB]",
    .summary = "List your meshes, live and recent",
    .most_operands = 1,
    .flags = (const struct flag[]){{"all", NULL, "every record, and not only the last 20 jobs'"},
                                   FLAGS_TABLE,
                                   {0}},
    .run = run,
};
