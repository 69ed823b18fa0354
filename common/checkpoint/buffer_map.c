/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/buffer_map.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define END_SIZE 4096

struct buffer {
    const char *name;
    char *data;
    size_t size;
    bool declared; /* by smesh_checkpoint_buffer, and not implied by a state */
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct buffer *)left)->name, ((const struct buffer *)right)->name);
}

static uintptr_t start_of(const struct buffer *buffer)
{
    return (uintptr_t)buffer->data;
}

static uintptr_t end_of(const struct buffer *buffer)
{
    return start_of(buffer) + buffer->size;
}

/* Overlapping buffers compare equal, so that a search finds an overlap. */
static int compare_addresses(const void *left, const void *right)
{
    return (start_of(left) >= end_of(right)) - (start_of(right) >= end_of(left));
}

static struct buffer *find_named(const struct buffer_map *buffers, const char *name)
{
    struct buffer **found = tfind(&(struct buffer){.name = name}, &buffers->by_name, compare_names);

    return found ? *found : NULL;
}

static struct buffer *find_overlap(const struct buffer_map *buffers, const struct buffer *buffer)
{
    struct buffer **found =
        buffer->size > 0 ? tfind(buffer, &buffers->by_address, compare_addresses) : NULL;

    return found ? *found : NULL;
}

static int check_region(const char *noun, const struct buffer *buffer, struct error *error)
{
    if (state_list_check_name(noun, buffer->name, error) < 0)
        return -1;
    if (!buffer->data && buffer->size > 0)
        return REFUSE(error, "%s '%s' is at NULL", noun, buffer->name);
    if (buffer->size > PTRDIFF_MAX || end_of(buffer) < start_of(buffer))
        return REFUSE(error, "the end of %s '%s' overflows", noun, buffer->name);
    return 0;
}

static void remove_buffer(struct buffer_map *buffers, struct buffer *buffer)
{
    if (buffer->size > 0)
        tdelete(buffer, &buffers->by_address, compare_addresses);
    tdelete(buffer, &buffers->by_name, compare_names);
    free(buffer);
}

/* The buffer must overlap no other. */
static struct buffer *insert(struct buffer_map *buffers, const struct buffer *buffer,
                             struct error *error)
{
    if (find_named(buffers, buffer->name)) {
        REFUSE(error, "'%s' is added twice: give each its own name", buffer->name);
        return NULL;
    }

    size_t name_size = strlen(buffer->name) + 1;
    struct buffer *copy = malloc(sizeof(*copy) + name_size);

    if (copy) {
        *copy = *buffer;
        copy->name = memcpy(copy + 1, buffer->name, name_size);
        if (tsearch(copy, &buffers->by_name, compare_names) &&
            (copy->size == 0 || tsearch(copy, &buffers->by_address, compare_addresses)))
            return copy;
        remove_buffer(buffers, copy);
    }
    errno = ENOMEM;
    error_errno(error, "cannot add '%s'", buffer->name);
    return NULL;
}

static void keep_node(void *buffer)
{
}

void buffer_map_clear(struct buffer_map *buffers)
{
    tdestroy(buffers->by_address, keep_node);
    tdestroy(buffers->by_name, free);
    *buffers = (struct buffer_map){0};
}

int buffer_map_add_buffer(struct buffer_map *buffers, const char *name, void *data, size_t size,
                          struct error *error)
{
    struct buffer buffer = {name, data, size, .declared = true};

    if (check_region("buffer", &buffer, error) < 0 ||
        state_list_check_open(buffers->state_list, name, error) < 0)
        return -1;

    const struct buffer *other = find_overlap(buffers, &buffer);

    if (other)
        return REFUSE(error, "buffer '%s' overlaps '%s': name a buffer once, and before its states",
                      name, other->name);
    return insert(buffers, &buffer, error) ? 0 : -1;
}

static int add_inside(struct buffer_map *buffers, struct state *state, const struct buffer *region,
                      const struct buffer *container, struct error *error)
{
    if (start_of(region) >= start_of(container) && end_of(region) <= end_of(container)) {
        state->buffer = container->name;
        state->offset = start_of(region) - start_of(container);
        return state_list_add(buffers->state_list, state, error);
    }
    if (container->declared)
        return REFUSE(error, "state '%s' reaches past its buffer '%s', which has %zu bytes",
                      state->name, container->name, container->size);
    return REFUSE(error, STATE_LIST_OVERLAP, container->name, state->name);
}

int buffer_map_add_state(struct buffer_map *buffers, struct state state, void *data,
                         struct error *error)
{
    struct buffer region = {.name = state.name, .data = data, .size = state.size};

    if (check_region("state", &region, error) < 0 ||
        state_list_check_open(buffers->state_list, state.name, error) < 0)
        return -1;

    struct buffer *container = find_overlap(buffers, &region);

    if (container)
        return add_inside(buffers, &state, &region, container, error);
    container = insert(buffers, &region, error);
    if (!container)
        return -1;
    if (add_inside(buffers, &state, &region, container, error) == 0)
        return 0;
    KEEP_ERRNO(remove_buffer(buffers, container));
    return -1;
}

int buffer_map_move(struct buffer_map *buffers, const char *name, void *data, size_t size,
                    struct error *error)
{
    if (check_region("buffer", &(struct buffer){.name = name, .data = data, .size = size}, error) <
        0)
        return -1;

    struct buffer *buffer = find_named(buffers, name);

    if (!buffer)
        return REFUSE(error, "there is no buffer '%s' to move", name);
    /* This leaves by_address out of order. Only adding uses that tree, so forbid adding. */
    state_list_seal(buffers->state_list);
    buffer->data = data;
    buffer->size = size;
    return 0;
}

char *buffer_map_locate(const struct buffer_map *buffers, const struct byteplan *plan, size_t index,
                        struct error *error)
{
    const struct bytebuffer *planned = &plan->buffers[index];
    const struct byterange *last = &planned->ranges[planned->count - 1];
    const struct buffer *buffer = find_named(buffers, planned->name);

    if (!buffer || plan->fingerprint != state_list_fingerprint(buffers->state_list))
        REFUSE(error, "the plan for buffer '%s' is of another layout", planned->name);
    else if (last->offset + last->size > buffer->size)
        REFUSE(error,
               "the states reach past buffer '%s': they need %" PRIu64 " bytes, and it has %zu",
               buffer->name, last->offset + last->size, buffer->size);
    else
        return buffer->data;
    return NULL;
}

int buffer_map_gather(const struct buffer_map *buffers, const struct byteplan *plan, char *out,
                      struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct bytebuffer *buffer = &plan->buffers[i];
        const char *data = buffer_map_locate(buffers, plan, i, error);

        if (!data)
            return -1;
        for (size_t j = 0; j < buffer->count; j++)
            memcpy(out + buffer->ranges[j].packed, data + buffer->ranges[j].offset,
                   buffer->ranges[j].size);
    }
    return 0;
}

static bool ends_match(const struct bytebuffer *buffer, const char *data, const char *copy)
{
    for (size_t i = 0; i < buffer->count; i++) {
        const struct byterange *range = &buffer->ranges[i];
        size_t skip = range->size > END_SIZE ? range->size - END_SIZE : 0;

        if (memcmp(copy + range->packed + skip, data + range->offset + skip, range->size - skip) !=
            0)
            return false;
    }
    return true;
}

int buffer_map_check(const struct buffer_map *buffers, struct byteplan_scope scope,
                     const char *copy, struct error *error)
{
    struct byteplan plan;
    int result = byteplan_make(&plan, buffers->state_list, scope, error);

    for (size_t i = 0; result == 0 && i < plan.count; i++) {
        const char *data = buffer_map_locate(buffers, &plan, i, error);

        if (!data)
            result = -1;
        else if (copy && !ends_match(&plan.buffers[i], data, copy))
            result = REFUSE(error,
                            "bytes of '%s' have changed since they were saved, and a growing "
                            "state's are saved only once: write them before the save that "
                            "covers them, or give it no stride",
                            plan.buffers[i].name);
    }
    byteplan_clear(&plan);
    return result;
}
