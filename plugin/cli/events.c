/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/events.h"

#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/cli/colour.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/feed.h"
#include "plugin/cli/report.h"

#define LINE_SIZE 4096
#define OPENINGS_MAX 3

/* How far the events have been printed. They come both from the record and from the controller. */
struct cursor {
    const struct call *call;
    int64_t offset;
    int64_t epoch;
    int64_t sequence;
    bool any_shown;
};

static void describe_status(const json_t *event, struct text *out)
{
    const char *message = field_text(event, "message");

    text_add(out, "%s %s%s%s", field_text(event, "status"), field_text(event, "ranks"),
             *message ? ": " : "", message);
    if (field_seconds(event, "duration"))
        text_add(out, "%s for %s", *message ? "" : ": silent",
                 duration_format(field_seconds(event, "duration")).text);
}

void events_describe(const json_t *event, struct text *out)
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

static void print_event(struct cursor *cursor, json_t *event)
{
    const char *name = call_flag(cursor->call, "name");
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
    if (call_flag(cursor->call, "json")) {
        call_print_json(json_incref(event));
        return;
    }

    const char *colour = colour_of(field_text(event, "status"));

    events_describe(event, &line);
    printf("%s.%03d %s%s%s\n", report_time(time).text, (int)(time % SECOND / MILLISECOND), colour,
           SANITIZED(text_string(&line), LINE_SIZE), *colour ? COLOUR_OFF : "");
    text_clear(&line);
}

/* Returns false if the controller went away meanwhile. */
static bool catch_up(struct cursor *cursor, struct target *target)
{
    for (int64_t before = -1; cursor->offset > before;) {
        before = cursor->offset;

        json_t *events = target_events(target, &cursor->offset);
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

static int open_and_catch_up(struct cursor *cursor, struct feed *feed, struct error *error)
{
    for (int tries = 0; tries < OPENINGS_MAX; tries++) {
        if (feed_open(feed, error) < 0)
            return -1;
        if (catch_up(cursor, &feed->target))
            return 0;
    }
    target_close(&feed->target);
    return error_set(error, "the controller of job %s does not answer", feed->target.name);
}

static int run(const struct call *call)
{
    struct feed feed = {.target.name = target_job(call->operands[0])};
    struct cursor cursor = {.call = call};
    struct error error;
    enum feed_news news = FEED_GAP;
    json_t *event;

    if (!feed.target.name)
        return EXIT_USAGE;
    if (open_and_catch_up(&cursor, &feed, &error) < 0)
        return call_fail(EXIT_NO, "%s", error.text);
    while (call_flag(call, "follow") && news != FEED_OVER && fflush(stdout) == 0) {
        news = feed_next(&feed, INT64_MAX, &event);
        if (news == FEED_EVENT) {
            print_event(&cursor, event);
            json_decref(event);
        } else {
            catch_up(&cursor, &feed.target);
        }
    }
    target_close(&feed.target);
    if (cursor.any_shown)
        return EXIT_YES;
    if (cursor.epoch)
        return call_fail(EXIT_NO, "job %s has no mesh named %s: see `smesh list %s`",
                         feed.target.name, call_flag(call, "name"), feed.target.name);
    return call_fail(EXIT_NO, "job %s has no events: srun --mesh makes them", feed.target.name);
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
