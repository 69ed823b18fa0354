/* SPDX-License-Identifier: MIT */
#include "common/verdict/failure_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/status/rankmap.h"
#include "common/text/sanitize.h"
#include "common/verdict/culprit.h"
#include "common/verdict/format.h"

#define NODE_NAME_SIZE 256
#define CAUSES_KEPT 32
#define STDERR_KEPT 20

struct failure_set {
    int64_t started;
    struct failures failures;
    size_t capacity;
    struct rankmap *known; /* the ranks that have a failure */
    json_t *nodes;         /* each node's name, under itself */
    struct {
        uint64_t hash;
        char text[CAUSE_SIZE];
    } causes[CAUSES_KEPT];
    size_t cause_count;
};

struct failure_set *failure_set_create(int64_t attempt_started)
{
    struct failure_set *set = calloc(1, sizeof *set);

    if (!set)
        return NULL;
    set->started = attempt_started;
    set->known = rankmap_create();
    set->nodes = json_object();
    if (!set->known || !set->nodes) {
        failure_set_destroy(set);
        return NULL;
    }
    return set;
}

void failure_set_destroy(struct failure_set *set)
{
    if (!set)
        return;
    free(set->failures.all);
    rankmap_destroy(set->known);
    json_decref(set->nodes);
    free(set);
}

/* NULL if there were too many causes to keep that one. */
static const char *find_cause(const struct failure_set *set, uint64_t hash)
{
    for (size_t i = 0; i < set->cause_count; i++) {
        if (set->causes[i].hash == hash)
            return set->causes[i].text;
    }
    return NULL;
}

static void keep_cause(struct failure_set *set, uint64_t hash, const struct exit_cause *cause)
{
    if (set->cause_count == CAUSES_KEPT || find_cause(set, hash))
        return;
    set->causes[set->cause_count].hash = hash;
    exit_cause_format(cause, set->causes[set->cause_count++].text);
}

static const char *keep_node(struct failure_set *set, const char *node)
{
    char name[NODE_NAME_SIZE];

    if (!json_object_get(set->nodes, sanitize_string(name, sizeof name, node)))
        json_object_set_new(set->nodes, name, json_string(name));
    return json_string_value(json_object_get(set->nodes, name));
}

static int keep_failure(struct failure_set *set, const struct failure *failure)
{
    if (set->failures.count == set->capacity) {
        size_t capacity = 2 * set->capacity + 16;
        struct failure *all = reallocarray(set->failures.all, capacity, sizeof *all);

        if (!all)
            return -1;
        set->failures.all = all;
        set->capacity = capacity;
    }
    if (rankmap_set(set->known, failure->rank, failure->rank, &(struct rankvalue){0}, NULL) < 0)
        return -1;
    set->failures.all[set->failures.count++] = *failure;
    return 0;
}

static void keep(struct failure_set *set, const struct rank_exit *exit,
                 const struct exit_cause *cause)
{
    struct first_failure *first = &set->failures.first[cause->kind];
    const char *tail = stderr_scan_clip(exit->tail);
    struct failure failure = {
        .time = exit->time,
        .time_error = exit->time_error,
        .cause_hash = exit_cause_hash(cause),
        .node = keep_node(set, exit->node),
        .rank = exit->rank,
        .kind = cause->kind,
    };

    if (!failure.node || keep_failure(set, &failure) < 0)
        return;
    if (failure.kind != EXIT_VICTIM)
        keep_cause(set, failure.cause_hash, cause);
    if (first->present && failure_compare(&first->failure, &failure) < 0)
        return;
    first->present = true;
    first->on_purpose = exit->on_purpose;
    first->failure = failure;
    first->cause = *cause;
    memcpy(first->tail, tail, strlen(tail) + 1);
}

bool failure_set_add(struct failure_set *set, const struct rank_exit *exit)
{
    struct exit_cause cause;
    struct rankvalue known;

    exit_classify(exit, &cause);
    if (cause.kind != EXIT_CLEAN && !rankmap_get(set->known, exit->rank, &known))
        keep(set, exit, &cause);
    return exit_is_failure(&cause);
}

void failure_set_close(struct failure_set *set)
{
    set->failures.closed = true;
}

bool failure_set_only_victims(const struct failure_set *set)
{
    for (enum exit_class kind = 0; kind < EXIT_CLEAN; kind++) {
        if (set->failures.first[kind].present != (kind == EXIT_VICTIM))
            return false;
    }
    return true;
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

static void write_headline(struct verdict *verdict, const struct blame *blame)
{
    struct text *out = &verdict->headline;
    struct word after = duration_format(verdict->after);

    if (!verdict_has_culprit(verdict)) {
        rankset_name(&verdict->victims, RANGES_SHOWN, out);
        text_add(out, " lost a peer after %s (%s); the culprit is not known", after.text,
                 blame->symptom);
        return;
    }
    verdict_start_headline(verdict, RANGES_SHOWN);
    text_add(out, " failed %s, after %s: %s%s",
             rankset_size(&verdict->culprit) == 1 ? "first" : "alike", after.text,
             blame->chosen->cause.summary,
             verdict->confidence == CONFIDENCE_UNSURE ? " (unsure)" : "");
}

static json_t *write_notes(const struct blame *blame, const struct failure_set *set)
{
    json_t *notes = json_array();

    if (blame->culprit.count == 0)
        json_array_append_new(notes, json_string("look for a rank that hangs or that exited 0 too "
                                                 "early, or for a fault in the network"));
    for (size_t i = 0; i <= OTHERS_NAMED; i++) {
        const struct others *others = &blame->others[i];
        const char *cause = i < OTHERS_NAMED ? find_cause(set, others->cause_hash) : NULL;
        struct text note = {0};

        if (others->ranks.count == 0)
            continue;
        rankset_name(&others->ranks, RANGES_SHOWN, &note);
        text_add(&note, others->rival ? " may as well have been first" : " also failed");
        text_add(&note, "%s%s", cause ? ": " : ", of other causes", cause ? cause : "");
        json_array_append_new(notes, json_string(text_string(&note)));
        text_clear(&note);
    }
    return notes;
}

static struct verdict *verdict_of_blame(const struct blame *blame, const struct failure_set *set)
{
    const struct exit_cause *cause = &blame->chosen->cause;
    struct verdict *verdict = verdict_create(VERDICT_FAILURE, cause->tag.text, cause->exit_code,
                                             MAX(blame->chosen->failure.time - set->started, 0));
    const char *node;
    json_t *unused;

    if (!verdict)
        return NULL;
    verdict->confidence = blame->confidence;
    rankset_add_set(&verdict->culprit, &blame->culprit);
    rankset_add_set(&verdict->victims, &blame->victims);
    json_object_foreach(blame->nodes, node, unused)
        text_add_item(&verdict->nodes, ",", "%s", node);
    text_add(&verdict->cause, "%s", exit_cause_format(cause, (char[CAUSE_SIZE]){0}));
    text_add(&verdict->error, "%s", cause->error);
    if (blame->victims.count > 0)
        text_add(&verdict->symptom, "%s", blame->symptom);
    verdict->tail = last_lines(blame->chosen->tail);
    verdict->notes = write_notes(blame, set);
    write_headline(verdict, blame);
    return verdict;
}

struct verdict *failure_set_verdict(const struct failure_set *set)
{
    struct blame blame;
    struct verdict *verdict =
        blame_assign(&blame, &set->failures) == 0 ? verdict_of_blame(&blame, set) : NULL;

    blame_clear(&blame);
    return verdict;
}
