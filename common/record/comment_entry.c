/* SPDX-License-Identifier: MIT */
#include "common/record/comment_entry.h"

#include <ctype.h>
#include <string.h>

#include "common/text/prefix.h"
#include "common/wire/field.h"

#define OPENING "mesh{"
#define LENGTH_MAX 1024
#define BRIEF_LIST_MAX 24

/* Adds the ranks, or "#COUNT" if they would take more than `room` bytes. */
static void add_ranks(struct text *out, const struct rankset *ranks, size_t room)
{
    struct text list = {0};

    rankset_format(ranks, &list);
    if (list.length > room)
        text_add(out, "#%u", rankset_size(ranks));
    else
        text_add(out, "%s", text_string(&list));
    text_clear(&list);
}

/* Leaves out whatever could end the entry, or be read as part of its grammar. */
static void add_word(struct text *out, const char *word)
{
    for (; *word; word++) {
        if (isalnum((unsigned char)*word) || strchr(" ._-,", *word))
            text_add_bytes(out, word, 1);
    }
}

static void add_verdict(struct text *out, const struct verdict *verdict, bool brief)
{
    size_t room = brief ? BRIEF_LIST_MAX : SIZE_MAX;
    bool has_culprit = verdict_has_culprit(verdict);

    text_add(out, ";culprit=%s", has_culprit ? "" : "unsure");
    add_ranks(out, &verdict->culprit, room);
    if (verdict->nodes.length > 0 && verdict->nodes.length <= room) {
        text_add(out, "@");
        add_word(out, verdict->nodes.data);
    }
    text_add(out, "(");
    add_word(out, verdict->tag.text);
    text_add(out, "%s)", has_culprit && verdict->confidence == CONFIDENCE_UNSURE ? ",unsure" : "");
}

/* A new string, or NULL if it would be too long. */
static json_t *render(const char *name, uint32_t attempt, const struct rankset sets[STATUS_COUNT],
                      const struct verdict *verdict, bool brief)
{
    struct text out = {0};
    char separator = ':';

    text_add(&out, OPENING "%s", name);
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (sets[status].count > 0) {
            text_add(&out, "%c%s=", separator, status_name(status));
            add_ranks(&out, &sets[status], brief ? 0 : SIZE_MAX);
            separator = ';';
        }
    }
    if (attempt > 0)
        text_add(&out, ";attempt=%u", attempt);
    if (verdict)
        add_verdict(&out, verdict, brief);
    text_add(&out, "}");

    json_t *text = out.length <= LENGTH_MAX ? json_string(text_string(&out)) : NULL;

    text_clear(&out);
    return text;
}

json_t *comment_entry_create(const char *name, uint32_t attempt, const struct rankmap *statuses,
                             const struct verdict *verdict)
{
    struct rankset sets[STATUS_COUNT] = {0};

    rankmap_by_status(statuses, sets);

    json_t *entry = json_pack("{ss sb so* so*}", "name", name, "verdict", verdict != NULL, "full",
                              render(name, attempt, sets, verdict, false), "brief",
                              render(name, attempt, sets, verdict, true));

    for (enum status status = 0; status < STATUS_COUNT; status++)
        rankset_clear(&sets[status]);
    return entry;
}

const char *comment_entry_name(const json_t *entry)
{
    return field_text(entry, "name");
}

bool comment_entry_has_verdict(const json_t *entry)
{
    return field_flag(entry, "verdict");
}

bool comment_entry_starts(const char *text)
{
    if (!starts_with(text, OPENING))
        return false;

    const char *colon = text + strcspn(text, ": }");

    for (enum status status = 0; *colon == ':' && status < STATUS_COUNT; status++) {
        if (starts_with(colon + 1, status_name(status)) &&
            colon[1 + strlen(status_name(status))] == '=')
            return true;
    }
    return false;
}

/* Adds the entries from `first` on, if they fit in `room`. The longest are shortened first. */
static bool add_entries(struct text *out, const json_t *entries, size_t first, size_t room)
{
    for (size_t longest = LENGTH_MAX;; longest /= 2) {
        struct text all = {0};

        for (size_t i = first; i < json_array_size(entries) && all.length <= room; i++) {
            const char *full = field_text(json_array_get(entries, i), "full");
            const char *brief = field_text(json_array_get(entries, i), "brief");
            bool whole = *full && (strlen(full) <= longest || strlen(full) <= strlen(brief));

            text_add_item(&all, " ", "%s", whole ? full : brief);
        }

        bool fits = all.length <= room;

        if (fits)
            text_add(out, "%s", text_string(&all));
        text_clear(&all);
        if (fits || longest == 0)
            return fits;
    }
}

void comment_entry_fit(struct text *out, const json_t *entries, size_t room)
{
    for (size_t first = 0; !add_entries(out, entries, first, room);)
        first++;
}
