/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/keymap.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"
#include "contrib/reshard/fault.h"
#include "contrib/reshard/line.h"
#include "contrib/reshard/order.h"
#include "contrib/reshard/template.h"

#define TEMPLATE_MAX 200

struct entry {
    const char *record;
    const char *template;
    uint32_t line;
    uint32_t group;
};

struct keymap {
    char *text;
    size_t memory;
    struct entry *entries; /* by record */
    size_t count;
    const char **templates; /* by group */
    uint32_t groups;
};

/* Takes away the double quotes around a field, and halves those within it. */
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

/* The last one of these characters that is outside quotes and braces. */
static char *find_last(char *line, const char *separators)
{
    char *found = NULL;
    bool quoted = false;
    bool braced = false;

    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        braced = *at == '{' || (braced && *at != '}');
        if (!quoted && !braced && strchr(separators, *at))
            found = at;
    }
    return found;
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
    char *gap = strrchr(line, '\t');
    uint64_t count;

    gap = gap ? gap : find_last(line, ",;");
    gap = gap ? gap : find_last(line, " ");
    if (gap) {
        *gap = '\0';
        entry->record = record_start(unquote(line_trim(line)));
        entry->template = unquote(line_trim(gap + 1));
    }
    if (!gap || *entry->record == '\0' || *entry->template == '\0')
        return error_set(error, "write a record's name, a tab, and the name of its shard");
    if (*record_end(entry->record))
        return error_set(error, "%s is not a record's name: leave out %s", SHOW(entry->record),
                         SHOW(record_end(entry->record)));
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
    for (size_t i = 1; i < keymap->count; i++) {
        const struct entry *a = &entries[i - 1];
        const struct entry *b = &entries[i];

        if (a->group != b->group && by_record(a, b) == 0)
            return error_set(error, "lines %u and %u send %s to different shards: keep one",
                             a->line, b->line, SHOW(a->record));
    }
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

uint32_t keymap_find(const struct keymap *keymap, const char *record)
{
    if (!keymap)
        return 0;

    const struct entry *entry = bsearch(&(struct entry){.record = record}, keymap->entries,
                                        keymap->count, sizeof(*entry), by_record);

    return entry ? entry->group : keymap->groups;
}

const char *keymap_template(const struct keymap *keymap, uint32_t group)
{
    return keymap->templates[group];
}
