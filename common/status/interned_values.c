/* SPDX-License-Identifier: MIT */
#include "common/status/interned_values.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define NUMBER_MAX (UINT32_MAX >> STATUS_BITS)
#define TREE_NODE_SIZE (4 * sizeof(void *))

struct value_entry {
    uint32_t number;
    uint32_t references;
    int64_t duration;
    const char *message; /* stored right after the entry; or NULL */
};

static int compare_content(const void *a, const void *b)
{
    const struct value_entry *left = a;
    const struct value_entry *right = b;

    if (left->duration != right->duration)
        return left->duration < right->duration ? -1 : 1;
    if (!left->message || !right->message)
        return !right->message - !left->message;
    return strcmp(left->message, right->message);
}

static int compare_number(const void *a, const void *b)
{
    const struct value_entry *left = a;
    const struct value_entry *right = b;

    return (left->number > right->number) - (left->number < right->number);
}

static struct value_entry *find_number(const struct interned_values *values, uint32_t number)
{
    void *node = tfind(&(struct value_entry){.number = number}, &values->by_number, compare_number);

    return node ? *(struct value_entry **)node : NULL;
}

static size_t message_size(const struct value_entry *entry)
{
    return entry->message ? strlen(entry->message) + 1 : 0;
}

static size_t entry_footprint(const struct value_entry *entry)
{
    return sizeof *entry + message_size(entry) + 2 * TREE_NODE_SIZE;
}

/* There are more numbers than ranks, so one is always free. */
static uint32_t unused_number(struct interned_values *values)
{
    do
        values->last_number = values->last_number % NUMBER_MAX + 1;
    while (find_number(values, values->last_number));
    return values->last_number;
}

static void remove_entry(struct interned_values *values, struct value_entry *entry)
{
    tdelete(entry, &values->by_content, compare_content);
    tdelete(entry, &values->by_number, compare_number);
    values->footprint -= entry_footprint(entry);
    free(entry);
}

static struct value_entry *add_entry(struct interned_values *values,
                                     const struct value_entry *content)
{
    struct value_entry *entry = malloc(sizeof *entry + message_size(content));

    if (!entry)
        return NULL;
    *entry = (struct value_entry){.number = unused_number(values), .duration = content->duration};
    if (content->message)
        entry->message = memcpy(entry + 1, content->message, message_size(content));
    values->footprint += entry_footprint(entry);
    if (!tsearch(entry, &values->by_content, compare_content) ||
        !tsearch(entry, &values->by_number, compare_number)) {
        remove_entry(values, entry);
        return NULL;
    }
    return entry;
}

void interned_values_clear(struct interned_values *values)
{
    while (values->by_number)
        remove_entry(values, *(struct value_entry **)values->by_number);
}

uint32_t interned_values_ref(struct interned_values *values, const struct rankvalue *value,
                             uint32_t ranks)
{
    if (!value->message && value->duration == 0)
        return status_bits_of_status(value->status);

    struct value_entry content = {.duration = value->duration, .message = value->message};
    void *node = tfind(&content, &values->by_content, compare_content);
    struct value_entry *entry = node ? *(struct value_entry **)node : add_entry(values, &content);

    if (!entry)
        return CODE_NONE;
    entry->references += ranks;
    return entry->number << STATUS_BITS | status_bits_of_status(value->status);
}

void interned_values_unref(struct interned_values *values, uint32_t code, uint32_t ranks)
{
    struct value_entry *entry =
        code < STATUS_CODES ? NULL : find_number(values, code >> STATUS_BITS);

    if (!entry)
        return;
    entry->references -= ranks;
    if (entry->references == 0)
        remove_entry(values, entry);
}

struct rankvalue interned_values_get(const struct interned_values *values, uint32_t code)
{
    const struct value_entry *entry =
        code < STATUS_CODES ? NULL : find_number(values, code >> STATUS_BITS);

    return (struct rankvalue){
        .status = status_of_code(code),
        .message = entry ? entry->message : NULL,
        .duration = entry ? entry->duration : 0,
    };
}
