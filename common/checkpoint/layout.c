/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/layout.h"

#include <endian.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/checkpoint/checksum.h"
#include "common/text/sanitize.h"

struct layout {
    struct state **states;
    size_t count;
    size_t capacity;
    void *by_name;
    void *by_range; /* one state for each byte range; no two of these overlap */
    bool sealed;
    uint64_t fingerprint;
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct state *)left)->name, ((const struct state *)right)->name);
}

/* Overlapping states compare equal, so that a search finds an overlap. */
static int compare_ranges(const void *left, const void *right)
{
    const struct state *a = left;
    const struct state *b = right;
    int order = strcmp(a->buffer, b->buffer);

    return order ? order : (a->offset >= b->offset + b->size) - (b->offset >= a->offset + a->size);
}

static int compare_positions(const void *left, const void *right)
{
    const struct state *a = *(const struct state *const *)left;
    const struct state *b = *(const struct state *const *)right;
    int order = strcmp(a->buffer, b->buffer);

    if (order == 0)
        order = (a->offset > b->offset) - (a->offset < b->offset);
    return order ? order : strcmp(a->name, b->name);
}

static const struct state *find(void *const *tree, const struct state *like,
                                int (*compare)(const void *, const void *))
{
    const struct state *const *found = tfind(like, tree, compare);

    return found ? *found : NULL;
}

struct layout *layout_new(void)
{
    return calloc(1, sizeof(struct layout));
}

static void keep_node(void *state)
{
}

void layout_free(struct layout *layout)
{
    int saved = errno;

    if (layout) {
        tdestroy(layout->by_range, keep_node);
        tdestroy(layout->by_name, free);
        free(layout->states);
        free(layout);
    }
    errno = saved;
}

int layout_check_name(const char *noun, const char *name, struct error *error)
{
    if (!name || !*name)
        return REFUSE(error, "a %s needs a name", noun);
    if (strlen(name) > LAYOUT_NAME_MAX)
        return REFUSE(error, "the name of %s '%s' is longer than %d bytes", noun,
                      SANITIZED(name, 48), LAYOUT_NAME_MAX);
    if (strcmp(name, SANITIZED(name, LAYOUT_NAME_MAX + 8)) != 0)
        return REFUSE(error, "the name of %s '%s' is not printable UTF-8", noun,
                      SANITIZED(name, 48));
    return 0;
}

int layout_check_open(const struct layout *layout, const char *name, struct error *error)
{
    if (layout->sealed)
        return REFUSE(error, "'%s' comes too late: add it before the first restore, move or save",
                      name);
    return 0;
}

static bool are_identical(const struct state *a, const struct state *b)
{
    return a->offset == b->offset && a->size == b->size && a->stride == b->stride &&
           strcmp(a->type, b->type) == 0;
}

static int check_state(const struct layout *layout, const struct state *state, struct error *error)
{
    if (layout_check_name("state", state->name, error) < 0 ||
        layout_check_name("buffer", state->buffer, error) < 0 ||
        layout_check_name("type", state->type, error) < 0 ||
        layout_check_open(layout, state->name, error) < 0)
        return -1;
    if (layout->count == LAYOUT_STATES_MAX)
        return REFUSE(error, "state '%s' is one more than the limit of %d", state->name,
                      LAYOUT_STATES_MAX);
    if (state->offset > INT64_MAX || state->size > INT64_MAX - state->offset)
        return REFUSE(error, "the end of state '%s' overflows", state->name);
    if (state->stride > state->size)
        return REFUSE(error,
                      "the stride of state '%s', %" PRIu64 " bytes, is past its %" PRIu64 " bytes",
                      state->name, state->stride, state->size);
    if (find(&layout->by_name, state, compare_names))
        return REFUSE(error, "state '%s' is added twice: give each its own name", state->name);

    const struct state *other =
        state->size > 0 ? find(&layout->by_range, state, compare_ranges) : NULL;

    if (other && !are_identical(state, other))
        return REFUSE(error, LAYOUT_OVERLAP, other->name, state->name);
    return 0;
}

/* One allocation holds the state and its strings. */
static struct state *copy_state(const struct state *state)
{
    struct state *copy = malloc(sizeof(*copy) + strlen(state->name) + strlen(state->buffer) +
                                strlen(state->type) + 3);

    if (!copy)
        return NULL;

    char *name = (char *)(copy + 1);
    char *buffer = stpcpy(name, state->name) + 1;
    char *type = stpcpy(buffer, state->buffer) + 1;

    stpcpy(type, state->type);
    *copy = (struct state){name, buffer, type, state->offset, state->size, state->stride};
    return copy;
}

static bool make_room(struct layout *layout)
{
    if (layout->count < layout->capacity)
        return true;

    size_t capacity = 2 * layout->capacity + 16;
    struct state **states = reallocarray(layout->states, capacity, sizeof(struct state *));

    if (states) {
        layout->states = states;
        layout->capacity = capacity;
    }
    return states;
}

int layout_add(struct layout *layout, const struct state *state, struct error *error)
{
    if (check_state(layout, state, error) < 0)
        return -1;

    struct state *copy = make_room(layout) ? copy_state(state) : NULL;

    if (copy && tsearch(copy, &layout->by_name, compare_names)) {
        if (copy->size == 0 || tsearch(copy, &layout->by_range, compare_ranges)) {
            layout->states[layout->count++] = copy;
            return 0;
        }
        tdelete(copy, &layout->by_name, compare_names);
    }
    free(copy);
    errno = ENOMEM;
    return error_errno(error, "cannot add state '%s'", state->name);
}

static uint64_t fixed_size(const struct state *state)
{
    return state->stride ? 0 : state->size;
}

void layout_seal(struct layout *layout)
{
    XXH3_state_t hash;

    if (layout->sealed)
        return;
    if (layout->count > 0)
        qsort(layout->states, layout->count, sizeof(struct state *), compare_positions);
    XXH3_64bits_reset(&hash);
    for (size_t i = 0; i < layout->count; i++) {
        const struct state *state = layout->states[i];
        uint64_t numbers[] = {htole64(state->offset), htole64(fixed_size(state)),
                              htole64(state->stride)};

        XXH3_64bits_update(&hash, state->name, strlen(state->name) + 1);
        XXH3_64bits_update(&hash, state->buffer, strlen(state->buffer) + 1);
        XXH3_64bits_update(&hash, state->type, strlen(state->type) + 1);
        XXH3_64bits_update(&hash, numbers, sizeof(numbers));
    }
    layout->fingerprint = XXH3_64bits_digest(&hash);
    layout->sealed = true;
}

bool layout_is_sealed(const struct layout *layout)
{
    return layout->sealed;
}

size_t layout_count(const struct layout *layout)
{
    return layout->count;
}

const struct state *layout_state(const struct layout *layout, size_t index)
{
    return layout->states[index];
}

uint64_t layout_fingerprint(const struct layout *layout)
{
    return layout->fingerprint;
}

static int compare_state(const struct state *saved, const struct state *ours, struct error *error)
{
    if (saved->stride != ours->stride)
        return REFUSE(error,
                      "state '%s' was saved with stride %" PRIu64 ", and has %" PRIu64 " here",
                      ours->name, saved->stride, ours->stride);
    if (strcmp(saved->type, ours->type) != 0)
        return REFUSE(error, "state '%s' was saved as %s, and is %s here", ours->name, saved->type,
                      ours->type);
    if (fixed_size(saved) != fixed_size(ours))
        return REFUSE(error,
                      "state '%s' was saved with %" PRIu64 " bytes, and has %" PRIu64 " here",
                      ours->name, saved->size, ours->size);
    if (saved->offset != ours->offset || strcmp(saved->buffer, ours->buffer) != 0)
        return REFUSE(error,
                      "state '%s' was saved at byte %" PRIu64 " of '%s', and is at byte %" PRIu64
                      " of '%s' here",
                      ours->name, saved->offset, saved->buffer, ours->offset, ours->buffer);
    return 0;
}

int layout_compare(const struct layout *saved, const struct layout *ours, struct error *error)
{
    for (size_t i = 0; i < saved->count; i++) {
        const struct state *state = find(&ours->by_name, saved->states[i], compare_names);

        if (!state)
            return REFUSE(error, "state '%s' was saved, and is not added here",
                          saved->states[i]->name);
        if (compare_state(saved->states[i], state, error) < 0)
            return -1;
    }
    for (size_t i = 0; i < ours->count; i++) {
        if (!find(&saved->by_name, ours->states[i], compare_names))
            return REFUSE(error, "state '%s' is added here, and was not saved",
                          ours->states[i]->name);
    }
    return 0;
}
