/* SPDX-License-Identifier: MIT */

/* Puts rulings into words: first as the JSON of verdict.h, and from that as the block for people.
 */
#include <string.h>

#include "common/text/sanitize.h"
#include "common/verdict/evidence.h"
#include "common/wire/field.h"

#define RANGES_SHOWN 6
#define NODES_SHOWN 4
#define STDERR_KEPT 20
#define STDERR_SHOWN 5
#define FRAMES_SHOWN 8
#define NOTES_SHOWN 8
#define GIST_LENGTH 60 /* enough of a line to know it again */
#define QUOTE_SIZE 400
#define SENTENCE_SIZE 640

static const char *const confidence_names[] = {
    [UNSURE] = "unsure",
    [LIKELY] = "likely",
    [SURE] = "sure",
};

static bool is_one(const struct rankset *ranks)
{
    return rankset_size(ranks) == 1;
}

void verdict_name_nodes(struct text *out, const char *nodes)
{
    size_t count = 1;

    for (const char *comma = nodes; (comma = strchr(comma, ',')); comma++)
        count++;
    if (count > NODES_SHOWN)
        text_add(out, "%zu nodes", count);
    else
        text_add(out, "%s", SANITIZED(nodes, QUOTE_SIZE));
}

/* Makes a JSON string of `text`, and clears it. */
static json_t *take_string(struct text *text)
{
    json_t *string = text->failed ? NULL : json_string(text_string(text));

    text_clear(text);
    return string;
}

static json_t *join_nodes(json_t *nodes)
{
    struct text text = {0};

    for (void *at = json_object_iter(nodes); at; at = json_object_iter_next(nodes, at))
        text_add(&text, "%s%s", text.length > 0 ? "," : "", json_object_iter_key(at));
    return take_string(&text);
}

static json_t *last_lines(const char *tail)
{
    json_t *lines = json_array();
    char line[QUOTE_SIZE];

    for (const char *end = strchr(tail, '\0'); end > tail;) {
        const char *newline = memrchr(tail, '\n', (size_t)(end - tail));
        const char *start = newline ? newline + 1 : tail;

        sanitize_bytes(line, sizeof line, start, (size_t)(end - start));
        if (line[strspn(line, " ")] != '\0' && json_array_size(lines) < STDERR_KEPT)
            json_array_insert_new(lines, 0, json_string(line));
        end = newline ? newline : tail;
    }
    return lines;
}

static json_t *headline(const struct ruling *ruling, const char *nodes, int64_t after)
{
    struct text text = {0};

    if (ruling->culprit.count == 0) {
        rankset_name(&ruling->victims, RANGES_SHOWN, &text);
        text_add(&text, " lost a peer after %s (%s); the culprit is not known",
                 duration_format(after).text, ruling->symptom);
        return take_string(&text);
    }
    rankset_name(&ruling->culprit, RANGES_SHOWN, &text);
    if (nodes && *nodes) {
        text_add(&text, " on ");
        verdict_name_nodes(&text, nodes);
    }
    text_add(&text, " failed %s, after %s: %s", is_one(&ruling->culprit) ? "first" : "alike",
             duration_format(after).text, ruling->witness->autopsy.manner);
    if (ruling->confidence == UNSURE)
        text_add(&text, " (unsure)");
    return take_string(&text);
}

static json_t *note_on_others(const struct others *others, const char *cause)
{
    struct text text = {0};

    rankset_name(&others->ranks, RANGES_SHOWN, &text);
    text_add(&text, others->rival ? " may as well have been first" : " also failed");
    if (cause)
        text_add(&text, ": %s", cause);
    else
        text_add(&text, ", of other causes");
    return take_string(&text);
}

static json_t *notes(const struct ruling *ruling, const struct inquest *inquest)
{
    json_t *lines = json_array();

    if (ruling->culprit.count == 0)
        json_array_append_new(lines, json_string("look for a rank that hangs or that exited 0 too "
                                                 "early, or for a fault in the network"));
    for (size_t i = 0; i <= OTHERS_NAMED; i++) {
        const struct others *others = &ruling->others[i];
        const char *cause = i < OTHERS_NAMED ? inquest_cause(inquest, others->likeness) : NULL;

        if (others->ranks.count > 0)
            json_array_append_new(lines, note_on_others(others, cause));
    }
    return lines;
}

static json_t *ruling_to_json(const struct ruling *ruling, const struct inquest *inquest)
{
    const struct witness *witness = ruling->witness;
    const struct autopsy *autopsy = &witness->autopsy;
    int64_t after = witness->clue.time - inquest->started;
    json_t *nodes = join_nodes(ruling->nodes);
    char cause[CAUSE_SIZE];

    after = after > 0 ? after : 0;
    /* clang-format off */
    return json_pack("{ss so so ss ss si ss so so so so ss* ss* so}",
        "kind", "failure",
        "culprit", field_from_ranks(&ruling->culprit),
        "nodes", nodes,
        "cause", autopsy_cause(autopsy, cause),
        "tag", autopsy->tag.text,
        "exit_code", autopsy->exit_code,
        "confidence", confidence_names[ruling->confidence],
        "victims", field_from_ranks(&ruling->victims),
        "stderr", last_lines(witness->tail),
        "after", field_from_seconds(after),
        "headline", headline(ruling, json_string_value(nodes), after),
        "error", autopsy->error[0] ? autopsy->error : NULL,
        "symptom", ruling->victims.count > 0 ? ruling->symptom : NULL,
        "notes", notes(ruling, inquest));
    /* clang-format on */
}

json_t *inquest_verdict(const struct inquest *inquest)
{
    struct ruling ruling;
    json_t *verdict = ruling_make(&ruling, inquest) == 0 ? ruling_to_json(&ruling, inquest) : NULL;

    ruling_clear(&ruling);
    return verdict;
}

json_t *verdict_node_loss(const struct rankset *ranks, const char *nodes, const char *cause,
                          int64_t after)
{
    struct text text = {0};
    char phrase[QUOTE_SIZE];

    sanitize_string(phrase, sizeof phrase, cause);
    text_add(&text, "lost ");
    verdict_name_nodes(&text, nodes);
    text_add(&text, " with ");
    rankset_name(ranks, RANGES_SHOWN, &text);
    text_add(&text, ", after %s: %s", duration_format(after).text, phrase);
    /* clang-format off */
    return json_pack("{ss so ss ss ss si ss ss s[] so so}",
        "kind", "node-loss",
        "culprit", field_from_ranks(ranks),
        "nodes", nodes,
        "cause", phrase,
        "tag", "lost",
        "exit_code", 1,
        "confidence", confidence_names[LIKELY], /* from here, a cut cable looks the same */
        "victims", "",
        "stderr",
        "after", field_from_seconds(after),
        "headline", take_string(&text));
    /* clang-format on */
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

static void say(struct text *out, const char *name, const char *sentence)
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

/* The last lines; and first the error, if what followed it has pushed it out of them. */
static void quote_stderr(struct text *out, const json_t *lines, const char *error)
{
    size_t count = json_array_size(lines);
    size_t from = count > STDERR_SHOWN ? count - STDERR_SHOWN : 0;
    size_t gist = strnlen(error, GIST_LENGTH);
    bool shown = from == 0 || gist == 0;

    for (size_t i = from; i < count && !shown; i++)
        shown = memmem(line_at(lines, i), strlen(line_at(lines, i)), error, gist) != NULL;
    if (!shown) {
        quote(out, error);
        quote(out, "...");
        from += 2;
    }
    for (size_t i = from; i < count; i++)
        quote(out, line_at(lines, i));
}

static void add_victims(struct text *out, const json_t *verdict)
{
    struct rankset victims = {0};
    const char *symptom = field_text(verdict, "symptom");

    if (rankset_parse(&victims, field_text(verdict, "victims"), NULL) == 0 && victims.count > 0) {
        rankset_name(&victims, RANGES_SHOWN, out);
        text_add(out, " failed after it");
        if (*symptom)
            text_add(out, " (%s)", symptom);
    }
    rankset_clear(&victims);
}

static void say_the_rest(struct text *out, const json_t *verdict, const char *name,
                         const struct rankset *stopped)
{
    struct text line = {0};

    /* Other verdicts name their victims in the headline. */
    if (field_is(verdict, "kind", "failure") && *field_text(verdict, "culprit"))
        add_victims(&line, verdict);
    if (stopped && stopped->count > 0) {
        if (line.length > 0) {
            text_add(&line, "; ");
            rankset_format_short(stopped, RANGES_SHOWN, &line);
        } else {
            rankset_name(stopped, RANGES_SHOWN, &line);
        }
        text_add(&line, is_one(stopped) ? " was stopped" : " were stopped");
    }
    if (line.length > 0)
        say(out, name, text_string(&line));
    text_clear(&line);
}

void verdict_format(const json_t *verdict, const char *name, const struct rankset *stopped,
                    struct text *out)
{
    const json_t *stack = json_object_get(verdict, "stack");
    const json_t *more = json_object_get(verdict, "notes");

    say(out, name, field_text(verdict, "headline"));
    if (json_array_size(stack) > 0)
        quote_stack(out, stack);
    else
        quote_stderr(out, json_object_get(verdict, "stderr"), field_text(verdict, "error"));
    for (size_t i = 0; i < json_array_size(more) && i < NOTES_SHOWN; i++)
        say(out, name, line_at(more, i));
    say_the_rest(out, verdict, name, stopped);
}
