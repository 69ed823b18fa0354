/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/memory.h"

#include <errno.h>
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

static struct buffer *find_named(const struct memory *memory, const char *name)
{
    struct buffer **found = tfind(&(struct buffer){.name = name}, &memory->by_name, compare_names);

    return found ? *found : NULL;
}

static struct buffer *find_overlap(const struct memory *memory, const struct buffer *buffer)
{
    struct buffer **found =
        buffer->size > 0 ? tfind(buffer, &memory->by_address, compare_addresses) : NULL;

    return found ? *found : NULL;
}

static int check_extent(const char *noun, const struct buffer *buffer, struct error *error)
{
    if (layout_check_name(noun, buffer->name, error) < 0)
        return -1;
    if (!buffer->data && buffer->size > 0)
        return REFUSE(error, "%s '%s' is at NULL", noun, buffer->name);
    if (buffer->size > PTRDIFF_MAX || end_of(buffer) < start_of(buffer))
        return REFUSE(error, "the end of %s '%s' overflows", noun, buffer->name);
    return 0;
}

static void drop(struct memory *memory, struct buffer *buffer)
{
    int saved = errno;

    if (buffer->size > 0)
        tdelete(buffer, &memory->by_address, compare_addresses);
    tdelete(buffer, &memory->by_name, compare_names);
    free(buffer);
    errno = saved;
}

/* The buffer must overlap no other. */
static struct buffer *insert(struct memory *memory, const struct buffer *buffer,
                             struct error *error)
{
    if (find_named(memory, buffer->name)) {
        REFUSE(error, "'%s' is added twice: give each its own name", buffer->name);
        return NULL;
    }

    size_t name_size = strlen(buffer->name) + 1;
    struct buffer *copy = malloc(sizeof(*copy) + name_size);

    if (copy) {
        *copy = *buffer;
        copy->name = memcpy(copy + 1, buffer->name, name_size);
        if (tsearch(copy, &memory->by_name, compare_names) &&
            (copy->size == 0 || tsearch(copy, &memory->by_address, compare_addresses)))
            return copy;
        drop(memory, copy);
    }
    errno = ENOMEM;
    error_errno(error, "cannot add '%s'", buffer->name);
    return NULL;
}

static void spare(void *buffer)
{
    (void)buffer;
}

void memory_clear(struct memory *memory)
{
    tdestroy(memory->by_address, spare);
    tdestroy(memory->by_name, free);
    *memory = (struct memory){0};
}

int memory_add_buffer(struct memory *memory, const char *name, void *data, size_t size,
                      struct error *error)
{
    struct buffer buffer = {name, data, size, .declared = true};

    if (check_extent("buffer", &buffer, error) < 0 ||
        layout_check_open(memory->layout, name, error) < 0)
        return -1;

    const struct buffer *other = find_overlap(memory, &buffer);

    if (other)
        return REFUSE(error, "buffer '%s' overlaps '%s': name a buffer once, and before its states",
                      name, other->name);
    return insert(memory, &buffer, error) ? 0 : -1;
}

static int add_inside(struct memory *memory, struct state *state, const struct buffer *extent,
                      const struct buffer *home, struct error *error)
{
    if (start_of(extent) >= start_of(home) && end_of(extent) <= end_of(home)) {
        state->buffer = home->name;
        state->offset = start_of(extent) - start_of(home);
        return layout_add(memory->layout, state, error);
    }
    if (home->declared)
        return REFUSE(error, "state '%s' reaches past its buffer '%s', which has %zu bytes",
                      state->name, home->name, home->size);
    return REFUSE(error, LAYOUT_OVERLAP, home->name, state->name);
}

int memory_add_state(struct memory *memory, struct state state, void *data, struct error *error)
{
    struct buffer extent = {.name = state.name, .data = data, .size = state.size};

    if (check_extent("state", &extent, error) < 0 ||
        layout_check_open(memory->layout, state.name, error) < 0)
        return -1;

    struct buffer *home = find_overlap(memory, &extent);

    if (home)
        return add_inside(memory, &state, &extent, home, error);
    home = insert(memory, &extent, error);
    if (!home)
        return -1;
    if (add_inside(memory, &state, &extent, home, error) == 0)
        return 0;
    drop(memory, home);
    return -1;
}

int memory_move(struct memory *memory, const char *name, void *data, size_t size,
                struct error *error)
{
    if (check_extent("buffer", &(struct buffer){.name = name, .data = data, .size = size}, error) <
        0)
        return -1;

    struct buffer *buffer = find_named(memory, name);

    if (!buffer)
        return REFUSE(error, "there is no buffer '%s' to move", name);
    /* This leaves by_address out of order. Only adding uses that tree, so forbid adding. */
    layout_seal(memory->layout);
    buffer->data = data;
    buffer->size = size;
    return 0;
}

char *memory_locate(const struct memory *memory, const struct byteplan *plan, size_t index,
                    struct error *error)
{
    const struct bytebuffer *planned = &plan->buffers[index];
    const struct byterange *last = &planned->ranges[planned->count - 1];
    const struct buffer *buffer = find_named(memory, planned->name);

    if (!buffer || plan->fingerprint != layout_fingerprint(memory->layout))
        REFUSE(error, "the plan for buffer '%s' is of another layout", planned->name);
    else if (last->offset + last->size > buffer->size)
        REFUSE(error,
               "the states reach past buffer '%s': they need %" PRIu64 " bytes, and it has %zu",
               buffer->name, last->offset + last->size, buffer->size);
    else
        return buffer->data;
    return NULL;
}

int memory_check(const struct memory *memory, const struct byteplan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (!memory_locate(memory, plan, i, error))
            return -1;
    }
    return 0;
}

int memory_gather(const struct memory *memory, const struct byteplan *plan, char *out,
                  struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct bytebuffer *buffer = &plan->buffers[i];
        const char *data = memory_locate(memory, plan, i, error);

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

int memory_check_ends(const struct memory *memory, const struct byteplan *plan, const char *copy,
                      struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        const char *data = memory_locate(memory, plan, i, error);

        if (!data)
            return -1;
        if (!ends_match(&plan->buffers[i], data, copy))
            return REFUSE(error,
                          "bytes of '%s' have changed since they were saved, and a growing "
                          "state's are saved only once: write them before the save that "
                          "covers them, or give it no stride",
                          plan->buffers[i].name);
    }
    return 0;
}
