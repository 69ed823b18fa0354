/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/top/frame.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "common/verdict/verdict.h"
#include "common/wire/field.h"
#include "plugin/cli/colour.h"
#include "plugin/cli/display.h"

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
    /* A character is never wider than its number of bytes. */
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

static bool is_quote(const char *line)
{
    return line && starts_with(line, QUOTE);
}

/* Adds an empty line, and then the verdict, the abort and the progress in at most `screen.height`
 * lines. The oldest lines of the culprit's output are dropped first. */
static void add_verdict(const json_t *mesh, struct screen_size screen, struct text *out)
{
    struct abort abort = abort_decode(json_object_get(mesh, "abort"));
    struct text block = {0};
    bool has_verdict = display_verdict(mesh, &block);
    char prefix[LINE_SIZE];
    uint32_t shown = 0;

    if (abort.by != ABORT_NONE && abort.by != ABORT_BY_VERDICT)
        frame_line(&block, LINE_SIZE, "", "aborted: %s", abort.reason);
    if (*field_text(mesh, "progress"))
        frame_line(&block, LINE_SIZE, "", "progress: %s", field_text(mesh, "progress"));
    snprintf(prefix, sizeof(prefix), "mesh %s: ", field_text(mesh, "name"));

    uint32_t left = count_lines(&block);

    for (char *rest = block.data; rest && left > 0 && shown < screen.height; left--) {
        const char *line = strsep(&rest, "\n");
        bool is_headline = shown == 0 && has_verdict;

        if (shown + left > screen.height && is_quote(line) && is_quote(rest))
            continue;
        if (starts_with(line, prefix))
            line += strlen(prefix);
        if (shown++ == 0)
            text_add(out, "\n");
        frame_line(out, screen.width, is_headline ? colour_of("Failed") : "", "%s", line);
    }
    text_clear(&block);
}

static void add_event(json_t *event, uint32_t width, struct text *out)
{
    struct word time = display_time(field_seconds(event, "time"));
    const char *hour = strchr(time.text, 'T');
    json_t *unnamed = json_copy(event);
    struct text words = {0};

    json_object_del(unnamed, "name");
    display_event(unnamed, &words);
    frame_line(out, width, colour_of(field_text(event, "status")), "%s %s", hour ? hour + 1 : "",
               text_string(&words));
    text_clear(&words);
    json_decref(unnamed);
}

void frame_draw(const struct frame *frame, struct screen_size screen, struct text *out)
{
    size_t events = json_array_size(frame->events);
    struct text heading = {0};
    struct text head = {0};
    struct text map = {0};
    struct text verdict = {0};

    display_heading(frame->job, frame->mesh, &heading);
    frame_line(&head, screen.width, "", "%s", text_string(&heading));
    chart_legend(frame->grouping, screen.width, &head);
    add_verdict(frame->mesh, (struct screen_size){screen.width, screen.height / 4}, &verdict);

    /* Reserve lines for events even before there are any, so that the map keeps its scale. */
    int spare = (int)(screen.height - count_lines(&head) - count_lines(&verdict)) - 1;
    int map_height = MAX(spare - (int)screen.height / 5, 1);
    uint32_t scale =
        chart_draw(frame->grouping, (struct screen_size){screen.width, (uint32_t)map_height}, &map);

    text_add(out, "%s", text_string(&head));
    if (scale > 1)
        frame_line(out, screen.width, "", "each cell shows the gravest of up to %u ranks", scale);
    else
        text_add(out, "\n");
    text_add(out, "%s%s", text_string(&map), text_string(&verdict));
    spare -= (int)count_lines(&map) + 1;
    if (spare > 0 && events > 0)
        text_add(out, "\n");
    for (size_t i = events - MIN(events, (size_t)MAX(spare, 0)); i < events; i++)
        add_event(json_array_get(frame->events, i), screen.width, out);
    text_clear(&heading);
    text_clear(&head);
    text_clear(&map);
    text_clear(&verdict);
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
