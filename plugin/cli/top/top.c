/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh top: a live map of the ranks. It polls instead of following each event, so that its cost to
 * the controller does not depend on how fast ranks change. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/job_reader.h"
#include "plugin/cli/top/frame.h"
#include "plugin/cli/top/terminal.h"

#define EVENTS_KEPT 256
#define EVENTS_SHOWN 10
#define INTERVAL_MIN (100 * MILLISECOND)
#define SEARCH_INTERVAL (2 * SECOND) /* each search for a controller asks slurmctld */
#define BACKOFF_FACTOR 10            /* after a slow reply, pause this many times as long */
#define BACKOFF_MAX (5 * SECOND)

struct top {
    struct job_reader reader;
    struct mesh_filter filter;
    int64_t interval;
    char by[LABEL_SIZE];
    json_t *meshes;
    int64_t chosen; /* the id of the mesh on the screen */
    json_t *events;
    int64_t offset;
    struct error error; /* why the latest poll failed, or "" */
};

static void read_events(struct top *top)
{
    for (int64_t before = -1; top->offset > before;) {
        before = top->offset;

        json_t *page = job_reader_events(&top->reader, &top->offset);

        json_array_extend(top->events, page);
        json_decref(page);
        while (json_array_size(top->events) > EVENTS_KEPT)
            json_array_remove(top->events, 0);
    }
}

/* On failure, the previous data stays. Read the events first: there may be many, and the map must
 * not be older than they are. */
static int poll_job(struct top *top)
{
    struct job_reader *reader = &top->reader;

    if (!reader->session && job_reader_open(reader, &top->error) < 0)
        return -1;
    read_events(top);

    json_t *meshes = job_reader_meshes(reader, &top->filter, &top->error);

    if (!meshes)
        return -1;
    json_decref(top->meshes);
    top->meshes = meshes;
    top->error.text[0] = '\0';
    if (!reader->session)
        read_events(top); /* the controller's last events, if it has just exited */
    return 0;
}

static json_t *events_of(const struct top *top, const json_t *mesh)
{
    json_t *events = json_array();

    for (size_t i = json_array_size(top->events);
         i-- > 0 && json_array_size(events) < EVENTS_SHOWN;) {
        json_t *event = json_array_get(top->events, i);

        if (field_is(event, "name", field_text(mesh, "name")))
            json_array_insert(events, 0, event);
    }
    return events;
}

/* Adds the frame to `documents` as JSON, or if that is NULL draws it in `out`. */
static int render(const struct top *top, const json_t *mesh, struct screen_size screen,
                  json_t *documents, struct text *out, struct error *error)
{
    struct grouping grouping;

    if (grouping_init(&grouping, mesh, top->by, error) < 0)
        return -1;

    json_t *events = events_of(top, mesh);
    struct frame frame = {top->reader.id, mesh, events, top->by, &grouping};

    screen = (struct screen_size){MAX(screen.width, FRAME_WIDTH_MIN),
                                  MAX(screen.height, FRAME_HEIGHT_MIN)};
    if (documents)
        json_array_append_new(documents, frame_to_json(&frame));
    else
        frame_draw(&frame, screen, out);
    json_decref(events);
    grouping_clear(&grouping);
    return 0;
}

static void describe_no_mesh(const struct top *top, struct error *error)
{
    error_set(error, "job %s has no mesh%s%s %s", top->reader.name,
              top->filter.name ? " named " : "", top->filter.name ? top->filter.name : "",
              top->reader.running ? "yet" : "on record");
}

static int print_once(const struct top *top, bool as_json)
{
    json_t *documents = as_json ? json_array() : NULL;
    struct text text = {0};
    struct error error;
    int status = EXIT_YES;

    for (size_t i = 0; i < json_array_size(top->meshes) && status == EXIT_YES; i++) {
        text_add(&text, "%s", i > 0 ? "\n" : "");
        if (render(top, json_array_get(top->meshes, i), terminal_size(), documents, &text, &error) <
            0)
            status = command_fail(EXIT_USAGE, "%s", error.text);
    }
    if (status == EXIT_YES && as_json)
        display_json(top->reader.id, documents);
    else if (status == EXIT_YES)
        fputs(text_string(&text), stdout);
    json_decref(documents);
    text_clear(&text);
    if (json_array_size(top->meshes) > 0)
        return status;
    describe_no_mesh(top, &error);
    return command_fail(EXIT_NO, "%s: see `smesh list`", error.text);
}

/* The mesh on the screen, or the one `ahead` places after it. NULL if there is none. */
static const json_t *mesh_at(const struct top *top, size_t ahead)
{
    size_t count = json_array_size(top->meshes);

    for (size_t i = 0; i < count; i++) {
        if (field_number(json_array_get(top->meshes, i), "id") == top->chosen)
            return json_array_get(top->meshes, (i + ahead) % count);
    }
    return json_array_get(top->meshes, 0);
}

static void regroup(struct top *top)
{
    json_t *keys = grouping_keys(mesh_at(top, 0));
    size_t next = 0;

    for (size_t i = 0; i + 1 < json_array_size(keys); i++) {
        if (strcasecmp(json_string_value(json_array_get(keys, i)), top->by) == 0)
            next = i + 1;
    }
    if (keys)
        snprintf(top->by, sizeof(top->by), "%s", json_string_value(json_array_get(keys, next)));
    json_decref(keys);
}

static const char *footer_note(const struct top *top)
{
    if (*top->error.text)
        return top->error.text;
    if (!top->reader.running)
        return "the job has ended";
    return top->reader.session || !mesh_at(top, 0) ? ""
                                                   : "no controller answers: this is the record";
}

static bool show(const struct top *top)
{
    struct screen_size screen = terminal_size();
    const json_t *mesh = mesh_at(top, 0);
    struct text lines = {0};
    struct text footer = {0};
    struct error error;
    char others[48] = "";

    screen.height--;
    describe_no_mesh(top, &error);
    if (!mesh || render(top, mesh, screen, NULL, &lines, &error) < 0)
        frame_line(&lines, screen.width, "", "%s", error.text);
    if (json_array_size(top->meshes) > 1)
        snprintf(others, sizeof(others), "n: next of %zu meshes   ", json_array_size(top->meshes));
    frame_line(&footer, screen.width, "", "q: quit   g: group (by %s)   %s%s", top->by, others,
               footer_note(top));

    bool shown = terminal_show(text_string(&lines), text_string(&footer));

    text_clear(&lines);
    text_clear(&footer);
    return shown;
}

/* Polls the job, and returns the time of the next poll. */
static int64_t refresh(struct top *top)
{
    int64_t began = clock_steady();

    if (poll_job(top) == 0 && !top->reader.running)
        return began + DAY;

    int64_t now = clock_steady();
    int64_t pause = top->reader.session ? top->interval : MAX(top->interval, SEARCH_INTERVAL);

    return now + MAX(pause, MIN((now - began) * BACKOFF_FACTOR, BACKOFF_MAX));
}

static int watch(struct top *top)
{
    int64_t due = clock_steady() + top->interval;

    terminal_open();
    while (show(top)) {
        int key = terminal_key(due);

        if (key == 'q')
            return EXIT_YES;
        if (key == 'g')
            regroup(top);
        top->chosen = field_number(mesh_at(top, key == 'n'), "id");
        if (clock_steady() >= due)
            due = refresh(top);
    }
    return EXIT_NO;
}

static int run(const struct command_args *args)
{
    struct top top = {.reader.name = job_of_operand(args->operands[0]),
                      .filter = {.name = args_flag(args, "name"), .latest = true},
                      .interval = SECOND,
                      .chosen = -1};
    const char *by = args_flag(args, "by");
    bool once = args_flag(args, "once") || args_flag(args, "json") || !terminal_is_usable();
    int status;

    if (!top.reader.name ||
        args_time(args, "interval", INTERVAL_MIN, HOUR, &top.interval) != EXIT_YES)
        return EXIT_USAGE;
    snprintf(top.by, sizeof(top.by), "%s", by ? by : "node");
    top.events = json_array();
    if (poll_job(&top) < 0)
        status = command_fail(EXIT_NO, "%s", top.error.text);
    else if (once || (!top.reader.running && json_array_size(top.meshes) == 0))
        status = print_once(&top, args_flag(args, "json"));
    else
        status = watch(&top);
    job_reader_close(&top.reader);
    json_decref(top.meshes);
    json_decref(top.events);
    return status;
}

const struct command top_command = {
    .name = "top",
    .operands = "[JOB]",
    .summary = "Show a live map of the ranks, with the verdict and latest events",
    .most_operands = 1,
    .flags =
        (const struct flag[]){{"name", "NAME", "only this mesh"},
                              {"by", "GROUP", "node (the default), or a dimension of --mesh-shape"},
                              {"interval", "TIME", "the time between looks (default: 1s)"},
                              {"once", NULL, "print one frame, as when stdout is no terminal"},
                              FLAG_JSON,
                              {0}},
    .run = run,
};
