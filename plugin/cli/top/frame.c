/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/top/frame.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "common/text/sanitize.h"
#include "common/verdict/format.h"
#include "common/wire/field.h"
#include "plugin/cli/colour.h"
#include "plugin/cli/events.h"
#include "plugin/cli/report.h"

#define LINE_SIZE 1024
#define QUOTE "  | "

void frame_line(struct text *out, uint32_t width, const char *colour, const char *format, ...)
{
    char line[LINE_SIZE];
    char safe[LINE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    /* No character is wider than its bytes are many. */
    sanitize_string(safe, MIN(MAX(width + 1, 4), sizeof(safe)), line);
    text_add(out, "%s%s%s\n", colour, safe, *colour ? COLOUR_OFF : "");
}

static uint32_t count_lines(const struct text *text)
{
    uint32_t count = 0;

    for (const char *c = text_string(text); *c; c++)
        count += *c == '\n';
    return count;
}

static void add_heading(const struct frame *frame, uint32_t width, struct text *out)
{
    struct text heading = {0};

    report_heading(frame->job, frame->mesh, &heading);
    frame_line(out, width, "", "%s", text_string(&heading));
    text_clear(&heading);
}

static bool is_quote(const char *line)
{
    return line && strncmp(line, QUOTE, strlen(QUOTE)) == 0;
}

/* The verdict and what else is known, in at most `room.height` lines after an empty one. The
 * culprit's earliest output is the first to go. */
static void add_account(const json_t *mesh, struct extent room, struct text *out)
{
    const json_t *verdict = json_object_get(mesh, "verdict");
    const json_t *abort = json_object_get(mesh, "abort");
    struct text block = {0};
    char prefix[LINE_SIZE];
    uint32_t shown = 0;

    if (json_is_object(verdict)) {
        struct verdict *decoded = verdict_decode(verdict);

        if (decoded)
            verdict_format(decoded, field_text(mesh, "name"), NULL, &block);
        verdict_destroy(decoded);
    }
    if (json_is_object(abort) && !field_is(abort, "by", "verdict"))
        frame_line(&block, LINE_SIZE, "", "aborted: %s", field_text(abort, "reason"));
    if (*field_text(mesh, "progress"))
        frame_line(&block, LINE_SIZE, "", "progress: %s", field_text(mesh, "progress"));
    snprintf(prefix, sizeof(prefix), "mesh %s: ", field_text(mesh, "name"));

    uint32_t left = count_lines(&block);

    for (char *rest = block.data; rest && left > 0 && shown < room.height; left--) {
        const char *line = strsep(&rest, "\n");
        bool is_headline = shown == 0 && json_is_object(verdict);

        if (shown + left > room.height && is_quote(line) && is_quote(rest))
            continue;
        if (strncmp(line, prefix, strlen(prefix)) == 0)
            line += strlen(prefix);
        if (shown++ == 0)
            text_add(out, "\n");
        frame_line(out, room.width, is_headline ? colour_of("Failed") : "", "%s", line);
    }
    text_clear(&block);
}

static void add_event(json_t *event, uint32_t width, struct text *out)
{
    struct word time = report_time(field_seconds(event, "time"));
    const char *hour = strchr(time.text, 'T');
    json_t *unnamed = json_copy(event);
    struct text words = {0};

    json_object_del(unnamed, "name");
    events_describe(unnamed, &words);
    frame_line(out, width, colour_of(field_text(event, "status")), "%s %s", hour ? hour + 1 : "",
               text_string(&words));
    text_clear(&words);
    json_decref(unnamed);
}

void frame_draw(const struct frame *frame, struct extent room, struct text *out)
{
    size_t events = json_array_size(frame->events);
    struct text head = {0};
    struct text map = {0};
    struct text account = {0};

    add_heading(frame, room.width, &head);
    chart_legend(frame->grouping, room.width, &head);
    add_account(frame->mesh, (struct extent){room.width, room.height / 4}, &account);

    /* The map leaves room for events whether or not they have come, so that it keeps its scale. */
    int spare = (int)(room.height - count_lines(&head) - count_lines(&account)) - 1;
    int map_height = MAX(spare - (int)room.height / 5, 1);
    uint32_t scale =
        chart_draw(frame->grouping, (struct extent){room.width, (uint32_t)map_height}, &map);

    text_add(out, "%s", text_string(&head));
    if (scale > 1)
        frame_line(out, room.width, "", "each cell shows the gravest of up to %u ranks", scale);
    else
        text_add(out, "\n");
    text_add(out, "%s%s", text_string(&map), text_string(&account));
    spare -= (int)count_lines(&map) + 1;
    if (spare > 0 && events > 0)
        text_add(out, "\n");
    for (size_t i = events - MIN(events, (size_t)MAX(spare, 0)); i < events; i++)
        add_event(json_array_get(frame->events, i), room.width, out);
    text_clear(&head);
    text_clear(&map);
    text_clear(&account);
}

json_t *frame_to_json(const struct frame *frame)
{
    static const char *const copied[] = {"name",  "step",  "attempt", "size",
                                         "state", "ranks", "verdict"};
    json_t *object = json_object();

    for (size_t i = 0; i < sizeof(copied) / sizeof(*copied); i++)
        json_object_set(object, copied[i], json_object_get(frame->mesh, copied[i]));
    json_object_set_new(object, "by", json_string(frame->by));
    json_object_set_new(object, "groups", grouping_to_json(frame->grouping));
    json_object_set_new(object, "events", json_deep_copy(frame->events));
    return object;
}
