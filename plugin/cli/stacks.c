/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh stacks: shows the ranks' stacks, sampled now or stored with a verdict. */
#include <errno.h>
#include <string.h>

#include "common/hang/sample_set.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/job_reader.h"

#define LINE_SIZE 512
#define NAME_SIZE 128

static bool is_one(const char *ranks)
{
    return !strpbrk(ranks, ",-");
}

static void begin_line(const json_t *mesh, const char *ranks)
{
    printf("mesh %s: %s %s", SANITIZED(field_text(mesh, "name"), NAME_SIZE),
           is_one(ranks) ? "rank" : "ranks", SANITIZED(ranks, LINE_SIZE));
}

static void print_group(const json_t *mesh, const json_t *group)
{
    const char *ranks = field_text(group, "ranks");
    json_t *frame;
    size_t i;

    begin_line(mesh, ranks);
    if (*field_text(group, "name"))
        printf(", %s\n", SANITIZED(field_text(group, "name"), NAME_SIZE));
    else
        printf(" %s %s\n", is_one(ranks) ? "is" : "are", SANITIZED(field_text(group, "state"), 16));
    json_array_foreach(json_object_get(group, "stack"), i, frame)
        printf("  | %s\n", SANITIZED(json_string_value(frame), LINE_SIZE));
}

static void print_mesh(const json_t *mesh)
{
    const char *odd = field_text(mesh, "odd");
    json_t *item;
    size_t i;

    json_array_foreach(json_object_get(mesh, "groups"), i, item)
        print_group(mesh, item);
    json_array_foreach(json_object_get(mesh, "threads"), i, item)
        print_group(mesh, item);
    if (*odd) {
        begin_line(mesh, odd);
        puts(is_one(odd) ? " stands out" : " stand out");
    }
    json_array_foreach(json_object_get(mesh, "notes"), i, item)
        printf("mesh %s: %s\n", SANITIZED(field_text(mesh, "name"), NAME_SIZE),
               SANITIZED(json_string_value(item), LINE_SIZE));
}

/* sample_now and load_saved add a document for each mesh to `found`, and return the exit status. */
static int sample_now(const struct command_args *args, struct job_reader *reader, json_t *found)
{
    const char *name = args_flag(args, "name");
    struct error error;
    json_t *meshes = job_reader_meshes(reader, &(struct mesh_filter){.name = name}, &error);
    int status = meshes ? EXIT_YES : command_fail(EXIT_NO, "%s", error.text);
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        if (!reader->session || field_seconds(mesh, "ended"))
            continue;

        json_t *request = MESSAGE_PACK(stacks, .name = field_text(mesh, "name"),
                                       .threads = args_flag(args, "threads"));
        struct msg_stack_report body = {0};
        json_t *reply =
            unpack_reply(session_call(reader->session, request, CONTROLLER_TIMEOUT, &error),
                         &msg_stack_report, &body, &error);

        if (!body.whole)
            status = reply ? EXIT_NO : command_fail(EXIT_NO, "%s", error.text);
        json_array_append(found, body.stacks);
        json_decref(reply);
    }
    json_decref(meshes);
    if (status == EXIT_YES && json_array_size(found) == 0)
        return command_fail(EXIT_NO,
                            "job %s has no live mesh%s%s; --saved shows a verdict's stacks",
                            reader->name, name ? " named " : "", name ? name : "");
    return status;
}

/* Loads the stacks of the mesh's last attempt that has any. */
static int load_latest(const struct record *record, const json_t *mesh, json_t *found)
{
    struct error error;

    for (size_t i = json_array_size(json_object_get(mesh, "attempts")); i-- > 0;) {
        int64_t attempt = field_number(field_at(mesh, "attempts", i), "attempt");
        struct word name =
            sample_set_document((uint32_t)field_number(mesh, "id"), (uint32_t)attempt);
        json_t *stacks = record_load(record, name.text, &error);

        if (stacks) {
            json_object_del(stacks, "version");
            json_array_append_new(found, stacks);
            break;
        }
        if (errno != ENOENT)
            return command_fail(EXIT_NO, "%s", error.text);
    }
    return EXIT_YES;
}

static int load_saved(const struct command_args *args, struct job_reader *reader, json_t *found)
{
    struct mesh_filter filter = {.name = args_flag(args, "name")};
    const struct record *record = job_reader_record(reader);
    json_t *meshes = record ? job_reader_meshes_of_record(record, &filter, true) : NULL;
    int status = EXIT_YES;
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        if (load_latest(record, mesh, found) != EXIT_YES)
            status = EXIT_NO;
    }
    json_decref(meshes);
    if (status == EXIT_YES && json_array_size(found) == 0)
        return command_fail(EXIT_NO, "job %s has no stacks in its record: a hang saves them",
                            reader->name);
    return status;
}

static int run(const struct command_args *args)
{
    struct job_reader reader = {.name = job_of_operand(args->operands[0])};
    struct error error;

    if (!reader.name)
        return EXIT_USAGE;
    if (job_reader_open(&reader, &error) < 0)
        return command_fail(EXIT_NO, "%s", error.text);

    json_t *found = json_array();
    int status = (args_flag(args, "saved") ? load_saved : sample_now)(args, &reader, found);
    json_t *mesh;
    size_t i;

    json_array_foreach(found, i, mesh) {
        if (!args_flag(args, "threads"))
            json_array_clear(json_object_get(mesh, "threads"));
        if (!args_flag(args, "json"))
            print_mesh(mesh);
    }
    if (args_flag(args, "json"))
        display_json(reader.id, found);
    json_decref(found);
    job_reader_close(&reader);
    return status;
}

const struct command stacks_command = {
    .name = "stacks",
    .operands = "[JOB]",
    .summary = "Sample stacks now, and group the ranks by them",
    .most_operands = 1,
    .flags = (const struct flag[]){{"name", "NAME", "only this mesh"},
                                   {"threads", NULL, "also the other threads and processes"},
                                   {"saved", NULL, "show the stacks of the latest verdict instead"},
                                   FLAG_JSON,
                                   {0}},
    .run = run,
};
