/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/findings.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/cli/colour.h"

/* A text and a cure must fit in the 1,024 bytes that Slurm forwards as one line. */
#define TEXT_SIZE 400
#define HOSTS_SHOWN 6
#define INDENT "                       "

static const struct {
    const char *name;
    const char *coloured_as;
} levels[] = {
    [LEVEL_OK] = {"ok", "Running"},
    [LEVEL_UNCHECKED] = {"not checked", "Initializing"},
    [LEVEL_WARNING] = {"warning", "Unknown"},
    [LEVEL_PROBLEM] = {"problem", "Failed"},
};

enum level findings_parse_level(const char *name)
{
    enum level level = LEVEL_OK;

    while (level < LEVEL_PROBLEM && strcmp(name, levels[level].name) != 0)
        level++;
    return level;
}

static enum level level_of(const json_t *finding)
{
    return findings_parse_level(field_text(finding, "level"));
}

static json_t *find(const struct findings *findings, const char *check, enum level level,
                    const char *text)
{
    json_t *finding;
    size_t i;

    json_array_foreach(findings->list, i, finding) {
        if (field_is(finding, "check", check) && level_of(finding) == level &&
            field_is(finding, "text", text))
            return finding;
    }
    return NULL;
}

void findings_add(struct findings *findings, const char *check, enum level level, const char *cure,
                  const char *format, ...)
{
    char raw[2 * TEXT_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(raw, sizeof(raw), format, args);
    va_end(args);

    const char *text = SANITIZED(raw, TEXT_SIZE);
    json_t *finding = find(findings, check, level, text);

    if (!finding) {
        finding = json_pack("{ss ss ss ss? s[]}", "check", SANITIZED(check, 16), "level",
                            levels[level].name, "text", text, "cure",
                            cure ? SANITIZED(cure, TEXT_SIZE) : NULL, "hosts");
        if (json_array_append_new(findings->list, finding) < 0)
            return;
    }
    if (findings->host)
        json_array_append_new(json_object_get(finding, "hosts"),
                              json_string(SANITIZED(findings->host, 256)));
}

size_t findings_count(const struct findings *findings, enum level level)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(findings->list); i++)
        count += level_of(json_array_get(findings->list, i)) == level;
    return count;
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(json_string_value(*(json_t *const *)left),
                      json_string_value(*(json_t *const *)right));
}

static int compare_findings(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left;
    const json_t *b = *(json_t *const *)right;
    int order = strcmp(field_text(a, "check"), field_text(b, "check"));

    if (order == 0)
        order = (int)level_of(a) - (int)level_of(b);
    return order ? order : strcmp(field_text(a, "text"), field_text(b, "text"));
}

/* Also drops duplicates, since the doctor's own host may be a node too. */
static void sort_array(json_t *array, int (*compare)(const void *, const void *))
{
    size_t count = json_array_size(array);
    json_t **items = calloc(count + 1, sizeof(json_t *));

    if (!items)
        return;
    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(array, i));
    qsort(items, count, sizeof(json_t *), compare);
    json_array_clear(array);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 == count || !json_equal(items[i], items[i + 1]))
            json_array_append(array, items[i]);
        json_decref(items[i]);
    }
    free(items);
}

void findings_sort(struct findings *findings)
{
    sort_array(findings->list, compare_findings);
    for (size_t i = 0; i < json_array_size(findings->list); i++)
        sort_array(json_object_get(json_array_get(findings->list, i), "hosts"), compare_names);
}

static void print_finding(const json_t *finding)
{
    const json_t *hosts = json_object_get(finding, "hosts");
    const char *colour = colour_of(levels[level_of(finding)].coloured_as);
    size_t count = json_array_size(hosts);

    printf("%s%-11s%s %-10s ", colour, field_text(finding, "level"), *colour ? COLOUR_OFF : "",
           field_text(finding, "check"));
    for (size_t i = 0; i < count && i < HOSTS_SHOWN; i++)
        printf("%s%s", i > 0 ? "," : "", json_string_value(json_array_get(hosts, i)));
    if (count > HOSTS_SHOWN)
        printf(" and %zu more", count - HOSTS_SHOWN);
    printf("%s%s\n", count > 0 ? ": " : "", field_text(finding, "text"));
    if (*field_text(finding, "cure"))
        printf(INDENT "cure: %s\n", field_text(finding, "cure"));
}

void findings_print(const struct findings *findings)
{
    size_t problems = findings_count(findings, LEVEL_PROBLEM);
    size_t warnings = findings_count(findings, LEVEL_WARNING);

    for (size_t i = 0; i < json_array_size(findings->list); i++)
        print_finding(json_array_get(findings->list, i));
    printf("\n%zu problem%s, %zu warning%s, %zu not checked\n", problems, problems == 1 ? "" : "s",
           warnings, warnings == 1 ? "" : "s", findings_count(findings, LEVEL_UNCHECKED));
}
