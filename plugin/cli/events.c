/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh events: prints a job's events, and can follow them. */
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/cli/colour.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/job_reader.h"

#define LINE_SIZE 4096
#define OPEN_TRIES_MAX 3

/* The last event printed. The record and the controller may both deliver the same event. */
struct cursor {
    const struct command_args *args;
    int64_t offset;
    int64_t epoch;
    int64_t sequence;
    bool any_shown;
};

static void print_event(struct cursor *cursor, json_t *event)
{
    const char *name = args_flag(cursor->args, "name");
    int64_t epoch = field_number(event, "epoch");
    int64_t time = field_seconds(event, "time");
    struct text line = {0};

    if (epoch < cursor->epoch ||
        (epoch == cursor->epoch && field_number(event, "sequence") <= cursor->sequence))
        return;
    cursor->epoch = epoch;
    cursor->sequence = field_number(event, "sequence");
    if (name && !field_is(event, "name", name))
        return;
    cursor->any_shown = true;
    if (args_flag(cursor->args, "json")) {
        command_print_json(json_incref(event));
        return;
    }

    const char *colour = colour_of(field_text(event, "status"));

    display_event(event, &line);
    printf("%s.%03d %s%s%s\n", display_time(time).text, (int)(time % SECOND / MILLISECOND), colour,
           SANITIZED(text_string(&line), LINE_SIZE), *colour ? COLOUR_OFF : "");
    text_clear(&line);
}

/* Returns false if the controller has exited meanwhile. */
static bool catch_up(struct cursor *cursor, struct job_reader *reader)
{
    for (int64_t before = -1; cursor->offset > before;) {
        before = cursor->offset;

        json_t *events = job_reader_events(reader, &cursor->offset);
        json_t *event;
        size_t i;

        if (!events)
            return false;
        json_array_foreach(events, i, event)
            print_event(cursor, event);
        json_decref(events);
    }
    return true;
}

static int open_and_catch_up(struct cursor *cursor, struct job_reader *reader, struct error *error)
{
    for (int tries = 0; tries < OPEN_TRIES_MAX; tries++) {
        if (job_reader_follow(reader, error) < 0)
            return -1;
        if (catch_up(cursor, reader))
            return 0;
    }
    job_reader_close(reader);
    return error_set(error, "the controller of job %s does not answer", reader->name);
}

static int run(const struct command_args *args)
{
    struct job_reader reader = {.name = job_of_operand(args->operands[0])};
    struct cursor cursor = {.args = args};
    struct error error;
    enum follow_result result = FOLLOW_GAP;
    json_t *event;

    if (!reader.name)
        return EXIT_USAGE;
    if (open_and_catch_up(&cursor, &reader, &error) < 0)
        return command_fail(EXIT_NO, "%s", error.text);
    while (args_flag(args, "follow") && result != FOLLOW_OVER && fflush(stdout) == 0) {
        result = job_reader_next(&reader, INT64_MAX, &event);
        if (result == FOLLOW_EVENT) {
            print_event(&cursor, event);
            json_decref(event);
        } else {
            catch_up(&cursor, &reader);
        }
    }
    job_reader_close(&reader);
    if (cursor.any_shown)
        return EXIT_YES;
    if (cursor.epoch)
        return command_fail(EXIT_NO, "job %s has no mesh named %s: see `smesh list %s`",
                            reader.name, args_flag(args, "name"), reader.name);
    return command_fail(EXIT_NO, "job %s has no events: srun --mesh makes them", reader.name);
}

const struct command events_command = {
    .name = "events",
    .operands = "[JOB]",
    .summary = "Show each change, in time order",
    .most_operands = 1,
    .flags = (const struct flag[]){{"name", "NAME", "only this mesh"},
                                   {"follow", NULL, "go on until the job ends"},
                                   {"json", NULL, "print JSON Lines"},
                                   {0}},
    .run = run,
};
