/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/keymap.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"
#include "contrib/reshard/line.h"
#include "contrib/reshard/member_name.h"
#include "contrib/reshard/reshard_error.h"
#include "contrib/reshard/template.h"

#define TEMPLATE_MAX 200

struct mapping {
    const char *record;
    const char *template;
    uint32_t line;
    uint32_t group : 31;
    uint32_t is_used : 1;
};

struct keymap {
    char *text;
    size_t memory;
    struct mapping *mappings; /* by record */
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

/* The first separator outside quotes and braces. Neither protects a tab, since programs that write
 * tabs seldom quote. */
static char *find_column_end(char *line, char separator)
{
    bool quoted = false;
    bool braced = false;

    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        braced = *at == '{' || (braced && *at != '}');
        if (*at == separator && (separator == '\t' || (!quoted && !braced)))
            return at;
    }
    return NULL;
}

/* Splits the line at the first kind of separator that it has, if any. */
static int split_line(char *line, struct mapping *mapping, struct error *error)
{
    static const char *const separators[] = {"\t", ";", ",", " "};

    for (size_t i = 0; i < sizeof(separators) / sizeof(separators[0]); i++) {
        char *gap = find_column_end(line, *separators[i]);

        if (!gap)
            continue;

        char *rest = line_trim(gap + strspn(gap, separators[i]));
        char *extra = find_column_end(rest, *separators[i]);

        if (extra)
            return error_set(error,
                             "it has a third column, %s: keep only the record and the shard, "
                             "without an index, and quote a name that holds the separator",
                             SANITIZED(line_trim(extra + 1), 40));
        *gap = '\0';
        mapping->record = member_record_start(unquote(line_trim(line)));
        mapping->template = unquote(rest);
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

static int parse_line(char *line, struct mapping *mapping, struct error *error)
{
    uint64_t count;

    mapping->record = mapping->template = "";
    if (split_line(line, mapping, error) < 0)
        return -1;
    if (*mapping->record == '\0' || *mapping->template == '\0')
        return error_set(error, "write a record's name, a tab, and the name of its shard");
    if (*member_record_end(mapping->record))
        return error_set(
            error, "%s is not a record's name: leave out %s, or if it is a shard, swap the columns",
            SHOW(mapping->record), SHOW(member_record_end(mapping->record)));
    if (!is_plain_name(mapping->template))
        return error_set(error,
                         "%s is not a name for a shard: write at most %d bytes, with no /, quote "
                         "or control character",
                         SHOW(mapping->template), TEMPLATE_MAX);
    return template_count(mapping->template, &count, error);
}

static int parse_lines(struct keymap *keymap, struct error *error)
{
    uint32_t number = 0;

    for (char *rest = keymap->text; rest;) {
        char *line = line_trim(strsep(&rest, "\n"));

        number++;
        for (char *end = strchr(line, '\0'); end > line && strchr(",;", end[-1]);)
            *--end = '\0'; /* the empty cells of a spreadsheet */
        if (*line == '#' || *line == '\0')
            continue;
        keymap->mappings[keymap->count].line = number;
        if (parse_line(line, &keymap->mappings[keymap->count++], error) < 0)
            return error_prefix(error, "line %u", number);
    }
    return keymap->count > 0 ? 0 : error_set(error, "it lists no record: write one on each line");
}

static int by_template(const void *a, const void *b)
{
    return strcmp(((const struct mapping *)a)->template, ((const struct mapping *)b)->template);
}

static int by_record(const void *a, const void *b)
{
    return strcmp(((const struct mapping *)a)->record, ((const struct mapping *)b)->record);
}

static int form_groups(struct keymap *keymap, struct error *error)
{
    struct mapping *mappings = keymap->mappings;

    qsort(mappings, keymap->count, sizeof(*mappings), by_template);
    for (size_t i = 0; i < keymap->count; i++) {
        if (i == 0 || by_template(&mappings[i - 1], &mappings[i]) != 0)
            keymap->templates[keymap->groups++] = mappings[i].template;
        mappings[i].group = keymap->groups - 1;
    }
    qsort(mappings, keymap->count, sizeof(*mappings), by_record);

    struct mapping *last = mappings;

    for (const struct mapping *next = mappings + 1; next < mappings + keymap->count; next++) {
        if (by_record(last, next) != 0)
            *++last = *next;
        else if (last->group != next->group)
            return error_set(error,
                             "lines %u and %u send %s to different shards: keep one, or if that is "
                             "a shard, swap the columns",
                             last->line, next->line, SHOW(last->record));
    }
    keymap->count = (size_t)(last - mappings) + 1;
    return 0;
}

static int fill(struct keymap *keymap, size_t memory, struct error *error)
{
    size_t lines = 1;

    for (const char *at = keymap->text; (at = strchr(at, '\n')); at++)
        lines++;
    /* qsort makes a copy of the entries. */
    keymap->memory = strlen(keymap->text) + lines * (2 * sizeof(struct mapping) + sizeof(char *));
    if (keymap->memory > memory)
        return error_set(error, "it needs %s of memory, and %s are free: raise --memory",
                         size_format(keymap->memory).text, size_format(memory).text);
    keymap->mappings = calloc(lines, sizeof(*keymap->mappings));
    keymap->templates = calloc(lines, sizeof(*keymap->templates));
    if (!keymap->mappings || !keymap->templates)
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
    free(keymap->mappings);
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

    struct mapping *mapping = bsearch(&(struct mapping){.record = record}, keymap->mappings,
                                      keymap->count, sizeof(*mapping), by_record);

    if (!mapping)
        return keymap->groups;
    mapping->is_used = true;
    return mapping->group;
}

/* If the line nearly matches `record`, describes the difference. Otherwise NULL. */
static const char *describe_near_miss(const struct mapping *mapping, const char *record)
{
    const char *listed = mapping->record;

    if (strcasecmp(listed, record) == 0)
        return "the case of its letters differs";
    if (strcmp(listed + strspn(listed, "0"), record + strspn(record, "0")) == 0)
        return "its leading zeros differ, so save that column as text";
    if (strcmp(basename(listed), basename(record)) == 0)
        return "its folder differs";
    if (strcmp(mapping->template, record) == 0)
        return "the columns are swapped, and the record must come first";
    return NULL;
}

/* What may be wrong with a line that resembles no record. */
static const char *find_hint(const struct mapping *mapping, uint64_t unused)
{
    if (mapping->line == 1 && unused == 1)
        return " (start a header line with #)";
    for (const char *at = mapping->record; *at; at++) {
        if (!isascii(*at))
            return " (accents must be encoded as they are there)";
    }
    return "";
}

uint64_t keymap_unused(const struct keymap *keymap, const char *unlisted, struct error *cause)
{
    const struct mapping *shown = NULL;
    const char *near_miss = NULL;
    uint64_t count = 0;

    for (size_t i = 0; keymap && i < keymap->count; i++) {
        const struct mapping *mapping = &keymap->mappings[i];

        count += !mapping->is_used;
        if (mapping->is_used || near_miss)
            continue;
        near_miss = *unlisted ? describe_near_miss(mapping, unlisted) : NULL;
        if (near_miss || !shown || mapping->line < shown->line)
            shown = mapping;
    }
    if (near_miss)
        error_set(cause, "line %u has %s for %s: %s", shown->line, SANITIZED(shown->record, 60),
                  SANITIZED(unlisted, 60), near_miss);
    else if (shown)
        error_set(cause, "line %u has %s, which is in no input shard%s", shown->line,
                  SANITIZED(shown->record, 60), find_hint(shown, count));
    return count;
}

const char *keymap_template(const struct keymap *keymap, uint32_t group)
{
    return keymap->templates[group];
}
