/* SPDX-License-Identifier: MIT */
#include "common/record/comment_entry.h"

#include <ctype.h>
#include <string.h>

#include "common/status/status.h"
#include "common/wire/field.h"

#define OPENING "mesh{"
#define LENGTH_MAX 1024
#define BRIEF_LIST_MAX 24

static void add_ranks(struct text *out, const char *ranks, bool counted)
{
    struct rankset set = {0};

    if (counted && rankset_parse(&set, ranks, NULL) == 0)
        text_add(out, "#%u", rankset_size(&set));
    else
        text_add(out, "%s", ranks);
    rankset_clear(&set);
}

/* Leaves out whatever could end the caption, or be read as part of its grammar. */
static void add_word(struct text *out, const char *word)
{
    for (; *word; word++) {
        if (isalnum((unsigned char)*word) || strchr(" ._-,", *word))
            text_add_bytes(out, word, 1);
    }
}

static void add_verdict(struct text *out, const json_t *verdict, bool brief)
{
    const char *culprit = field_text(verdict, "culprit");
    const char *nodes = field_text(verdict, "nodes");

    text_add(out, ";culprit=");
    add_ranks(out, *culprit ? culprit : "unsure", brief && strlen(culprit) > BRIEF_LIST_MAX);
    if (*nodes && (!brief || strlen(nodes) <= BRIEF_LIST_MAX)) {
        text_add(out, "@");
        add_word(out, nodes);
    }
    text_add(out, "(");
    add_word(out, field_text(verdict, "tag"));
    text_add(out, "%s)", *culprit && field_is(verdict, "confidence", "unsure") ? ",unsure" : "");
}

static json_t *render(const json_t *mesh, bool brief)
{
    const json_t *ranks = json_object_get(mesh, "ranks");
    const json_t *verdict = json_object_get(mesh, "verdict");
    struct text out = {0};
    char separator = ':';

    text_add(&out, OPENING "%s", field_text(mesh, "name"));
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        const char *set = field_text(ranks, status_name(status));

        if (*set) {
            text_add(&out, "%c%s=", separator, status_name(status));
            add_ranks(&out, set, brief);
            separator = ';';
        }
    }
    if (field_number(mesh, "attempt") > 0)
        text_add(&out, ";attempt=%d", (int)field_number(mesh, "attempt"));
    if (json_is_object(verdict))
        add_verdict(&out, verdict, brief);
    text_add(&out, "}");

    json_t *text = out.length <= LENGTH_MAX ? json_string(text_string(&out)) : NULL;

    text_clear(&out);
    return text;
}

json_t *comment_entry_create(const json_t *mesh)
{
    return json_pack("{ss sb so* so*}", "name", field_text(mesh, "name"), "verdict",
                     json_is_object(json_object_get(mesh, "verdict")), "full", render(mesh, false),
                     "brief", render(mesh, true));
}

const char *comment_entry_name(const json_t *caption)
{
    return field_text(caption, "name");
}

bool comment_entry_has_verdict(const json_t *caption)
{
    return field_flag(caption, "verdict");
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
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

/* Adds the captions from `first` on, if they fit in `room`. The longest give way to counts first.
 */
static bool add_captions(struct text *out, const json_t *captions, size_t first, size_t room)
{
    for (size_t longest = LENGTH_MAX;; longest /= 2) {
        struct text all = {0};

        for (size_t i = first; i < json_array_size(captions) && all.length <= room; i++) {
            const char *full = field_text(json_array_get(captions, i), "full");
            const char *brief = field_text(json_array_get(captions, i), "brief");
            bool whole = *full && (strlen(full) <= longest || strlen(full) <= strlen(brief));

            text_add(&all, "%s%s", all.length ? " " : "", whole ? full : brief);
        }

        bool fits = all.length <= room;

        if (fits)
            text_add(out, "%s", text_string(&all));
        text_clear(&all);
        if (fits || longest == 0)
            return fits;
    }
}

void comment_entry_fit(struct text *out, const json_t *captions, size_t room)
{
    for (size_t first = 0; !add_captions(out, captions, first, room);)
        first++;
}
