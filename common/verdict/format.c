/* SPDX-License-Identifier: MIT */
#include "common/verdict/format.h"

#include <string.h>

#include "common/text/sanitize.h"

#define NODES_SHOWN 4
#define STDERR_SHOWN 5
#define FRAMES_SHOWN 8
#define NOTES_SHOWN 8
#define MATCH_LENGTH 60 /* enough of a line to recognize it */
#define SENTENCE_SIZE 640

void verdict_format_nodes(struct text *out, const char *nodes)
{
    size_t count = 1;

    for (const char *comma = nodes; (comma = strchr(comma, ',')); comma++)
        count++;
    if (count > NODES_SHOWN)
        text_add(out, "%zu nodes", count);
    else
        text_add(out, "%s", SANITIZED(nodes, QUOTE_SIZE));
}

void verdict_start_headline(struct verdict *verdict, size_t ranges_shown)
{
    rankset_name(&verdict->culprit, ranges_shown, &verdict->headline);
    if (verdict->nodes.length > 0) {
        text_add(&verdict->headline, " on ");
        verdict_format_nodes(&verdict->headline, verdict->nodes.data);
    }
}

static const char *line_at(const json_t *lines, size_t index)
{
    const char *line = json_string_value(json_array_get(lines, index));

    return line ? line : "";
}

static void quote(struct text *out, const char *line)
{
    text_add(out, "  | %s\n", SANITIZED(line, QUOTE_SIZE));
}

static void add_line(struct text *out, const char *name, const char *sentence)
{
    text_add(out, "mesh %s: %s\n", SANITIZED(name, QUOTE_SIZE), SANITIZED(sentence, SENTENCE_SIZE));
}

static void quote_stack(struct text *out, const json_t *stack)
{
    size_t count = json_array_size(stack);

    for (size_t i = 0; i < count && i < FRAMES_SHOWN; i++)
        quote(out, line_at(stack, i));
    if (count > FRAMES_SHOWN)
        text_add(out, "  | ... (%zu frames in all)\n", count);
}

/* Quotes the last lines, and before them the error if it is not among them. */
static void quote_stderr(struct text *out, const json_t *lines, const char *error)
{
    size_t count = json_array_size(lines);
    size_t from = count > STDERR_SHOWN ? count - STDERR_SHOWN : 0;
    size_t length = strnlen(error, MATCH_LENGTH);
    bool shown = from == 0 || length == 0;

    for (size_t i = from; i < count && !shown; i++)
        shown = memmem(line_at(lines, i), strlen(line_at(lines, i)), error, length) != NULL;
    if (!shown) {
        quote(out, error);
        quote(out, "...");
        from += 2;
    }
    for (size_t i = from; i < count; i++)
        quote(out, line_at(lines, i));
}

static void add_other_ranks(struct text *out, const struct verdict *verdict, const char *name,
                            const struct rankset *stopped)
{
    struct text line = {0};

    /* Other verdicts name their victims in the headline. */
    if (verdict->kind == VERDICT_FAILURE && verdict_has_culprit(verdict) &&
        verdict->victims.count > 0) {
        rankset_name(&verdict->victims, RANGES_SHOWN, &line);
        text_add(&line, " failed after it");
        if (verdict->symptom.length > 0)
            text_add(&line, " (%s)", verdict->symptom.data);
    }
    if (stopped && stopped->count > 0) {
        if (line.length > 0) {
            text_add(&line, "; ");
            rankset_format_short(stopped, RANGES_SHOWN, &line);
        } else {
            rankset_name(stopped, RANGES_SHOWN, &line);
        }
        text_add(&line, rankset_size(stopped) == 1 ? " was stopped" : " were stopped");
    }
    if (line.length > 0)
        add_line(out, name, text_string(&line));
    text_clear(&line);
}

void verdict_format(const struct verdict *verdict, const char *name, const struct rankset *stopped,
                    struct text *out)
{
    add_line(out, name, text_string(&verdict->headline));
    if (json_array_size(verdict->stack) > 0)
        quote_stack(out, verdict->stack);
    else
        quote_stderr(out, verdict->tail, text_string(&verdict->error));
    for (size_t i = 0; i < json_array_size(verdict->notes) && i < NOTES_SHOWN; i++)
        add_line(out, name, line_at(verdict->notes, i));
    add_other_ranks(out, verdict, name, stopped);
}
