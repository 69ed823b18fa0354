/* SPDX-License-Identifier: MIT */
#include "common/record/comment_text.h"

#include <stdlib.h>
#include <string.h>

#include "common/record/comment_entry.h"
#include "common/scheduler/lease_mark.h"
#include "common/text/prefix.h"

#define KEY "slurm-mesh"
#define QUOTED_KEY "\"" KEY "\""
#define MARK_OPENING "mesh-lease{"
#define JSON_SPACE " \t\r\n"
#define WORDS_KEPT 256

void comment_text_clear(struct comment_text *text)
{
    free(text->user);
    free(text->last);
    json_decref(text->words);
    *text = (struct comment_text){0};
}

static json_t *parse(const char *comment)
{
    return json_loads(comment, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
}

static void cut(char *string, size_t from, size_t to)
{
    memmove(string + from, string + to, strlen(string + to) + 1);
}

/* The length of the first `end` bytes without the white space at their end. */
static size_t trim(const char *string, size_t end)
{
    while (end > 0 && strchr(JSON_SPACE, string[end - 1]))
        end--;
    return end;
}

/* Where the entry or mark starts with which the first `end` bytes end; `end` if there is none. */
static size_t find_last_word(const char *string, size_t end)
{
    for (size_t at = end; at-- > 0;) {
        const char *word = string + at;
        bool is_mark = starts_with(word, MARK_OPENING "expired=");

        if ((at == 0 || word[-1] == ' ') && (is_mark || comment_entry_starts(word)))
            return strchr(word, '}') == string + end - 1 ? at : end;
    }
    return end;
}

/* Remembers the run of entries and marks with which `string` ends. */
static void learn_words(struct comment_text *text, const char *string)
{
    if (!text->words)
        text->words = json_array();
    for (size_t end = strlen(string), at; (at = find_last_word(string, end)) < end;) {
        json_array_append_new(text->words, json_stringn(string + at, end - at));
        end = at ? at - 1 : 0;
    }
    while (json_array_size(text->words) > WORDS_KEPT)
        json_array_remove(text->words, 0);
}

static size_t count_word(const char *string, const char *word, size_t *last)
{
    size_t count = 0;

    for (const char *at = string; (at = strstr(at, word)); at++, count++)
        *last = (size_t)(at - string);
    return count;
}

/* A user who adds to the Comment writes our entries back with it. Those that were in `user` are
 * kept. */
static void remove_words(const json_t *words, const char *user, char *string)
{
    json_t *item;
    size_t i;

    json_array_foreach(words, i, item) {
        const char *word = json_string_value(item);
        size_t at = 0;

        if (count_word(string, word, &at) <= count_word(user, word, &(size_t){0}))
            continue;

        size_t end = at + strlen(word);

        if (at > 0 && string[at - 1] == ' ')
            at--;
        else if (at == 0 && string[end] == ' ')
            end++;
        cut(string, at, end);
    }
}

/* Cuts out the member whose key starts at `key`, with one comma. Its value has no escapes. */
static void cut_member(char *object, size_t key)
{
    const char *opening = strchr(object + key + strlen(QUOTED_KEY), '"');
    const char *closing = opening ? strchr(opening + 1, '"') : NULL;
    size_t before = trim(object, key);

    if (!closing || before == 0)
        return;

    size_t end = (size_t)(closing + 1 - object);
    size_t next = end + strspn(object + end, JSON_SPACE);

    if (object[before - 1] == ',')
        cut(object, before - 1, end);
    else
        cut(object, key, object[next] == ',' ? next + 1 : end);
}

/* The text is edited and not encoded again, which would change its spacing and its numbers. The
 * user's tools may have moved our member, so each place is tried until the rest reads the same. */
static void remove_member(char *object, json_t *parsed)
{
    json_object_del(parsed, KEY);
    for (const char *key = object; (key = strstr(key, QUOTED_KEY)); key++) {
        char *trial = strdup(object);

        if (!trial)
            return;
        cut_member(trial, (size_t)(key - object));

        json_t *rest = parse(trial);
        bool found = json_equal(rest, parsed);

        if (found)
            memcpy(object, trial, strlen(trial) + 1);
        json_decref(rest);
        free(trial);
        if (found)
            return;
    }
}

static char *find_users_part(struct comment_text *text, const char *comment)
{
    json_t *parsed = parse(comment);
    const char *member = json_string_value(json_object_get(parsed, KEY));
    char *value = member ? strdup(member) : NULL;
    char *user = strdup(comment);

    if (text->inherited && !text->user)
        learn_words(text, member ? member : comment);
    if (user && !parsed)
        remove_words(text->words, text->user ? text->user : "", user);
    if (user && value && (text->inherited || json_array_size(text->words) > 0)) {
        remove_words(text->words, "", value);
        if (!*value)
            remove_member(user, parsed);
    }
    json_decref(parsed);
    free(value);
    return user;
}

/* slurmctld removes a mark that is out of date. */
static bool is_unchanged(struct comment_text *text, const char *comment)
{
    struct lease_mark mark;

    if (!text->last || strcmp(text->last, comment) == 0)
        return text->last != NULL;
    if (!text->has_ours || !lease_mark_read(&mark, text->last))
        return false;
    lease_mark_remove(&mark, text->last);
    return strcmp(text->last, comment) == 0;
}

int comment_text_read(struct comment_text *text, const char *comment)
{
    char *user = is_unchanged(text, comment) ? strdup(text->user) : find_users_part(text, comment);
    char *last = strdup(comment);

    if (!user || !last) {
        free(user);
        free(last);
        return -1;
    }

    bool changed = text->user && strcmp(text->user, user) != 0;

    free(text->user);
    free(text->last);
    text->user = user;
    text->last = last;
    text->has_ours = strcmp(user, comment) != 0;
    return changed;
}

/* Where our entries go in the user's text, and the characters around them. */
struct place {
    size_t offset;
    const char *before; /* NULL if they cannot go anywhere */
    const char *after;
};

static struct place find_place(const char *user)
{
    size_t length = strlen(user);
    json_t *parsed = parse(user);
    struct place place = {length, length ? " " : "", ""};

    if (json_is_object(parsed) && !json_object_get(parsed, KEY))
        place = (struct place){trim(user, trim(user, length) - 1),
                               json_object_size(parsed) ? "," QUOTED_KEY ":\"" : QUOTED_KEY ":\"",
                               "\""};
    else if (parsed)
        place.before = NULL;
    else if (find_last_word(user, length) < length)
        place.before = "  "; /* so that a later controller sees where the user's text ends */
    json_decref(parsed);
    return place;
}

static void add_ours(struct text *ours, const json_t *entries, const char *mark, size_t room)
{
    size_t mark_length = mark ? strlen(MARK_OPENING "}") + strlen(mark) : 0;

    if (mark_length > room)
        return;
    if (mark_length < room)
        comment_entry_fit(ours, entries, mark ? room - mark_length - 1 : room);
    if (mark)
        text_add(ours, "%s" MARK_OPENING "%s}", ours->length ? " " : "", mark);
}

const char *comment_text_compose(struct comment_text *text, const json_t *entries, const char *mark)
{
    struct place place = find_place(text->user);
    size_t taken = place.before ? strlen(text->user) + strlen(place.before) + strlen(place.after)
                                : COMMENT_TEXT_MAX;
    struct text ours = {0};
    struct text all = {0};

    if (taken < COMMENT_TEXT_MAX)
        add_ours(&ours, entries, mark, COMMENT_TEXT_MAX - taken);
    text_add_bytes(&all, text->user, place.offset);
    if (ours.length > 0)
        text_add(&all, "%s%s%s", place.before, text_string(&ours), place.after);
    text_add(&all, "%s", text->user + place.offset);
    learn_words(text, text_string(&ours));
    text->has_ours = ours.length > 0;
    text_clear(&ours);
    free(text->last);
    text->last = text_take(&all);
    return text->last;
}
