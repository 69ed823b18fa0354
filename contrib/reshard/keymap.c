/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/keymap.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"
#include "contrib/reshard/fault.h"
#include "contrib/reshard/line.h"
#include "contrib/reshard/name.h"
#include "contrib/reshard/template.h"

#define TEMPLATE_MAX 200

struct entry {
    const char *record;
    const char *template;
    uint32_t line;
    uint32_t group : 31;
    uint32_t is_used : 1;
};

struct keymap {
    char *text;
    size_t memory;
    struct entry *entries; /* by record */
    size_t count;
    const char **templates; /* by group */
    uint32_t groups;
};

/* Removes the double quotes around a field, and turns "" inside it into ". */
static char *unquote(char *field)
{
    size_t length = strlen(field);
    char *out = field;

    if (length < 2 || field[0] != '"' || field[length - 1] != '"')
        return field;
    for (size_t i = 1; i < length - 1; i++) {
        *out++ = field[i];
        i += field[i] == '"' && field[i + 1] == '"';
    }
    *out = '\0';
    return field;
}

/* The first one of these characters that is outside quotes and braces. */
static char *find_separator(char *line, const char *separators)
{
    bool quoted = false;
    bool braced = false;

    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        braced = *at == '{' || (braced && *at != '}');
        if (!quoted && !braced && strchr(separators, *at))
            return at;
    }
    return NULL;
}

/* Quotes do not protect a tab, since programs that write tabs seldom quote. */
static char *find_gap(char *line, const char *separator)
{
    return *separator == '\t' ? strchr(line, '\t') : find_separator(line, separator);
}

/* Splits the line at the first kind of separator that it has, if any. */
static int split_line(char *line, struct entry *entry, struct error *error)
{
    static const char *const separators[] = {"\t", ";", ",", " "};

    for (size_t i = 0; i < sizeof(separators) / sizeof(separators[0]); i++) {
        char *gap = find_gap(line, separators[i]);

        if (!gap)
            continue;

        char *rest = line_trim(gap + strspn(gap, separators[i]));
        char *extra = find_gap(rest, separators[i]);

        if (extra)
            return error_set(error,
                             "it has a third column, %s: keep only the record and the shard, "
                             "without an index, and quote a name that holds the separator",
                             SANITIZED(line_trim(extra + 1), 40));
        *gap = '\0';
        entry->record = record_start(unquote(line_trim(line)));
        entry->template = unquote(rest);
        break;
    }
    return 0;
}

static bool is_plain_name(const char *name)
{
    size_t length = 0;

    while ((unsigned char)name[length] >= ' ' && !strchr("/\"", name[length]))
        length++;
    return name[length] == '\0' && length <= TEMPLATE_MAX;
}

static int parse_line(char *line, struct entry *entry, struct error *error)
{
    uint64_t count;

    entry->record = entry->template = "";
    if (split_line(line, entry, error) < 0)
        return -1;
    if (*entry->record == '\0' || *entry->template == '\0')
        return error_set(error, "write a record's name, a tab, and the name of its shard");
    if (*record_end(entry->record))
        return error_set(
            error, "%s is not a record's name: leave out %s, or if it is a shard, swap the columns",
            SHOW(entry->record), SHOW(record_end(entry->record)));
    if (!is_plain_name(entry->template))
        return error_set(error,
                         "%s is not a name for a shard: write at most %d bytes, with no /, quote "
                         "or control character",
                         SHOW(entry->template), TEMPLATE_MAX);
    return template_count(entry->template, &count, error);
}

static int parse_lines(struct keymap *keymap, struct error *error)
{
    uint32_t number = 0;

    for (char *rest = keymap->text; rest;) {
        char *line = line_next(&rest);

        number++;
        for (char *end = strchr(line, '\0'); end > line && strchr(",;", end[-1]);)
            *--end = '\0'; /* the empty cells of a spreadsheet */
        if (*line == '#' || *line == '\0')
            continue;
        keymap->entries[keymap->count].line = number;
        if (parse_line(line, &keymap->entries[keymap->count++], error) < 0)
            return error_prefix(error, "line %u", number);
    }
    return keymap->count > 0 ? 0 : error_set(error, "it lists no record: write one on each line");
}

static int by_template(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->template, ((const struct entry *)b)->template);
}

static int by_record(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->record, ((const struct entry *)b)->record);
}

static int form_groups(struct keymap *keymap, struct error *error)
{
    struct entry *entries = keymap->entries;

    qsort(entries, keymap->count, sizeof(*entries), by_template);
    for (size_t i = 0; i < keymap->count; i++) {
        if (i == 0 || by_template(&entries[i - 1], &entries[i]) != 0)
            keymap->templates[keymap->groups++] = entries[i].template;
        entries[i].group = keymap->groups - 1;
    }
    qsort(entries, keymap->count, sizeof(*entries), by_record);

    struct entry *last = entries;

    for (const struct entry *next = entries + 1; next < entries + keymap->count; next++) {
        if (by_record(last, next) != 0)
            *++last = *next;
        else if (last->group != next->group)
            return error_set(error,
                             "lines %u and %u send %s to different shards: keep one, or if that is "
                             "a shard, swap the columns",
                             last->line, next->line, SHOW(last->record));
    }
    keymap->count = (size_t)(last - entries) + 1;
    return 0;
}

static int fill(struct keymap *keymap, size_t memory, struct error *error)
{
    size_t lines = 1;

    for (const char *at = keymap->text; (at = strchr(at, '\n')); at++)
        lines++;
    /* qsort makes a copy of the entries. */
    keymap->memory = strlen(keymap->text) + lines * (2 * sizeof(struct entry) + sizeof(char *));
    if (keymap->memory > memory)
        return error_set(error, "it needs %s of memory, and %s are free: raise --memory",
                         size_format(keymap->memory).text, size_format(memory).text);
    keymap->entries = calloc(lines, sizeof(*keymap->entries));
    keymap->templates = calloc(lines, sizeof(*keymap->templates));
    if (!keymap->entries || !keymap->templates)
        return error_errno(error, "cannot hold it");
    return parse_lines(keymap, error) < 0 ? -1 : form_groups(keymap, error);
}

struct keymap *keymap_parse(char *text, size_t memory, struct error *error)
{
    struct keymap *keymap = calloc(1, sizeof(*keymap));

    if (!keymap) {
        error_errno(error, "cannot hold it");
        free(text);
        return NULL;
    }
    keymap->text = text;
    if (fill(keymap, memory, error) == 0)
        return keymap;
    keymap_free(keymap);
    return NULL;
}

void keymap_free(struct keymap *keymap)
{
    if (!keymap)
        return;
    free(keymap->text);
    free(keymap->entries);
    free(keymap->templates);
    free(keymap);
}

size_t keymap_memory(const struct keymap *keymap)
{
    return keymap->memory;
}

uint32_t keymap_groups(const struct keymap *keymap)
{
    return keymap ? keymap->groups : 0;
}

uint32_t keymap_find(struct keymap *keymap, const char *record)
{
    if (!keymap)
        return 0;

    struct entry *entry = bsearch(&(struct entry){.record = record}, keymap->entries, keymap->count,
                                  sizeof(*entry), by_record);

    if (!entry)
        return keymap->groups;
    entry->is_used = true;
    return entry->group;
}

/* If the line nearly matches `record`, describes the difference. Otherwise NULL. */
static const char *find_slip(const struct entry *entry, const char *record)
{
    const char *listed = entry->record;

    if (strcasecmp(listed, record) == 0)
        return "the case of its letters differs";
    if (strcmp(listed + strspn(listed, "0"), record + strspn(record, "0")) == 0)
        return "its leading zeros differ, so save that column as text";
    if (strcmp(basename(listed), basename(record)) == 0)
        return "its folder differs";
    if (strcmp(entry->template, record) == 0)
        return "the columns are swapped, and the record must come first";
    return NULL;
}

/* What may be wrong with a line that resembles no record. */
static const char *find_hint(const struct entry *entry, uint64_t unused)
{
    if (entry->line == 1 && unused == 1)
        return " (start a header line with #)";
    for (const char *at = entry->record; *at; at++) {
        if (!isascii(*at))
            return " (accents must be encoded as they are there)";
    }
    return "";
}

uint64_t keymap_unused(const struct keymap *keymap, const char *unlisted, struct error *cause)
{
    const struct entry *shown = NULL;
    const char *slip = NULL;
    uint64_t count = 0;

    for (size_t i = 0; keymap && i < keymap->count; i++) {
        const struct entry *entry = &keymap->entries[i];

        count += !entry->is_used;
        if (entry->is_used || slip)
            continue;
        slip = *unlisted ? find_slip(entry, unlisted) : NULL;
        if (slip || !shown || entry->line < shown->line)
            shown = entry;
    }
    if (slip)
        error_set(cause, "line %u has %s for %s: %s", shown->line, SANITIZED(shown->record, 60),
                  SANITIZED(unlisted, 60), slip);
    else if (shown)
        error_set(cause, "line %u has %s, which is in no input shard%s", shown->line,
                  SANITIZED(shown->record, 60), find_hint(shown, count));
    return count;
}

const char *keymap_template(const struct keymap *keymap, uint32_t group)
{
    return keymap->templates[group];
}
