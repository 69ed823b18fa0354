/* SPDX-License-Identifier: MIT */
/* Reads and prints a SPEC: 2:role=learner:cpu=4:gpu=1+8:role=actor:cpu=1 */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "common/pool/bundle_builder.h"
#include "common/text/sanitize.h"

#define FIELD_MAX 128

struct reader {
    const char *next;
    const char *fault; /* the position to report in an error */
    uint32_t group;    /* from 1 */
    struct bundle_builder builder;
};

static char *trim(char *text)
{
    size_t length = strlen(text);

    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static int take_field(struct reader *reader, char field[FIELD_MAX + 1], struct error *error)
{
    while (isspace((unsigned char)*reader->next))
        reader->next++;

    size_t length = resource_name_prefix(reader->next);

    length += strcspn(reader->next + length, ":,+");
    reader->fault = reader->next;
    if (strncasecmp(reader->next, "node:", strlen("node:")) == 0)
        return resource_check_ray_name("node:", error);
    if (length == 0)
        return error_set(error, "a field is missing: write key=value, such as cpu=1");
    if (length > FIELD_MAX)
        return error_set(error, "%s is too long: the limit is %d bytes",
                         SANITIZED(reader->next, 32), FIELD_MAX);
    memcpy(field, reader->next, length);
    field[length] = '\0';
    reader->next += length;
    return 0;
}

static int read_count(const char *text, int64_t *count, struct error *error)
{
    struct error fault;

    if (*count != 0)
        return error_set(error, "the count is given twice: keep one");
    if (count_parse(text, 1, BUNDLES_MAX, count, &fault) < 0)
        return error_set(error, "the count %s", fault.text);
    return 0;
}

static int read_field(struct bundle_builder *builder, char *field, bool is_first, int64_t *count,
                      struct error *error)
{
    char *value = strchr(field, '=');
    struct error fault;
    int64_t amount;

    if (!value && is_first && (isdigit((unsigned char)*field) || *field == '-'))
        return read_count(trim(field), count, error);
    if (!value && is_first && strpbrk(field, "./"))
        return error_set(error, "%s has no value: to read a file, put @ before its name",
                         SANITIZED(field, 48));
    if (!value)
        return error_set(error, "%s has no value: write key=value, such as cpu=1",
                         SANITIZED(field, 48));
    *value = '\0';
    value = trim(value + 1);

    const char *key = trim(field);

    if (strcasecmp(key, "role") == 0)
        return bundle_builder_set_role(builder, value, error);
    if (strcasecmp(key, "count") == 0)
        return read_count(value, count, error);
    if (amount_parse(value, resources_find(&builder->request.resources, key), &amount, &fault) < 0)
        return error_set(error, "%s=%s", SANITIZED(key, 48), fault.text);
    return bundle_builder_set_amount(builder, key, amount, error);
}

static int read_group(struct reader *reader, struct error *error)
{
    const char *start = reader->next;
    char field[FIELD_MAX + 1] = "";
    int64_t count = 0;

    for (bool is_first = true;; is_first = false, reader->next++) {
        if (take_field(reader, field, error) < 0 ||
            read_field(&reader->builder, field, is_first, &count, error) < 0)
            return -1;
        if (*reader->next == '+' || *reader->next == '\0')
            break;
    }
    reader->fault = start;
    return bundle_builder_add(&reader->builder, count ? (uint32_t)count : 1, error);
}

int bundle_list_parse(struct bundle_list *request, const char *spec, struct error *error)
{
    struct reader reader = {.next = spec};
    bool more = spec[strspn(spec, " \t\r\n")] != '\0';
    int result = 0;

    for (; more && result == 0; more = *reader.next++ == '+') {
        reader.group++;
        result = read_group(&reader, error);
    }
    if (result < 0)
        error_prefix(error, "group %u, column %td", reader.group, reader.fault - spec + 1);
    else
        result = bundle_builder_finish(&reader.builder, request, error);
    bundle_list_clear(&reader.builder.request);
    return result;
}

void bundle_list_describe_group(const struct bundle_list *request, const struct bundle_group *group,
                                const struct resources *offered, struct text *out)
{
    const char *separator = "";

    for (int r = 0; r < resources_count(&request->resources); r++) {
        const char *name = resources_name(&request->resources, r);

        if (group->amounts[r] == 0)
            continue;
        text_add(out, "%s%s=%s", separator, name,
                 resources_format(offered, name, group->amounts[r]).text);
        separator = ":";
    }
}

void bundle_list_describe(const struct bundle_list *request, const struct resources *offered,
                          struct text *out)
{
    for (uint32_t g = 0; g < request->group_count; g++) {
        const struct bundle_group *group = &request->groups[g];
        bool empty = g == 0 && request->empty_head;

        if (g > 0)
            text_add(out, "+");
        if (group->count > 1)
            text_add(out, "%u:", group->count);
        if (*group->role)
            text_add(out, "role=%s%s", group->role, empty ? "" : ":");
        else if (empty)
            text_add(out, "cpu=0");
        bundle_list_describe_group(request, group, offered, out);
    }
}

void bundle_list_format(const struct bundle_list *request, struct text *out)
{
    static const struct resources no_sizes;

    bundle_list_describe(request, &no_sizes, out);
}
