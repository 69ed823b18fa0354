/* SPDX-License-Identifier: MIT */
#include "common/record/caption.h"

#include <ctype.h>
#include <string.h>

#include "common/status/status.h"
#include "common/wire/field.h"

#define OPENING "mesh{"
#define MARK_OPENING "mesh-lease{"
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

    json_t *text = out.length <= CAPTION_COMMENT_MAX ? json_string(text_string(&out)) : NULL;

    text_clear(&out);
    return text;
}

json_t *caption_create(const json_t *mesh)
{
    return json_pack("{ss so* so*}", "name", field_text(mesh, "name"), "full", render(mesh, false),
                     "brief", render(mesh, true));
}

const char *caption_name(const json_t *caption)
{
    return field_text(caption, "name");
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of the caption or mark at `text`, or 0. A user's own "mesh{...}" is not one. */
static size_t length_of_ours(const char *text)
{
    const char *end = strchr(text, '}');

    if (end && starts_with(text, MARK_OPENING))
        return (size_t)(end + 1 - text);
    if (!end || !starts_with(text, OPENING))
        return 0;

    const char *colon = text + strcspn(text, ": }");

    for (enum status status = 0; *colon == ':' && status < STATUS_COUNT; status++) {
        if (starts_with(colon + 1, status_name(status)) &&
            colon[1 + strlen(status_name(status))] == '=')
            return (size_t)(end + 1 - text);
    }
    return 0;
}

static void add_users_part(struct text *out, const char *old)
{
    for (const char *c = old; *c;) {
        size_t space = *c == ' ';
        size_t ours = space || c == old ? length_of_ours(c + space) : 0;

        if (!ours)
            text_add_bytes(out, c, 1);
        c += ours ? space + ours : 1;
    }
}

/* Adds the captions from `first` on, if they fit in `room`. The longest give way to counts first.
 */
static bool add_captions(struct text *out, const json_t *captions, size_t first, size_t room)
{
    for (size_t longest = CAPTION_COMMENT_MAX;; longest /= 2) {
        struct text all = {0};

        for (size_t i = first; i < json_array_size(captions) && all.length <= room; i++) {
            const char *full = field_text(json_array_get(captions, i), "full");
            const char *brief = field_text(json_array_get(captions, i), "brief");
            bool whole = *full && (strlen(full) <= longest || strlen(full) <= strlen(brief));

            text_add(&all, "%s%s", out->length + all.length ? " " : "", whole ? full : brief);
        }

        bool fits = all.length <= room;

        if (fits)
            text_add(out, "%s", text_string(&all));
        text_clear(&all);
        if (fits || longest == 0)
            return fits;
    }
}

char *caption_compose(const char *old, const json_t *captions, const char *mark)
{
    size_t mark_length = mark ? strlen(" " MARK_OPENING "}") + strlen(mark) : 0;
    struct text out = {0};

    add_users_part(&out, old);
    if (out.length + mark_length > CAPTION_COMMENT_MAX)
        return text_take(&out);

    size_t room = CAPTION_COMMENT_MAX - out.length - mark_length;

    for (size_t first = 0; !add_captions(&out, captions, first, room);)
        first++;
    if (mark)
        text_add(&out, "%s" MARK_OPENING "%s}", out.length ? " " : "", mark);
    return text_take(&out);
}
