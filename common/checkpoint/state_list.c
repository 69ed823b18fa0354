/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/state_list.h"

#include <endian.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/checkpoint/checksum.h"
#include "common/text/sanitize.h"

struct state_list {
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

struct state_list *state_list_new(void)
{
    return calloc(1, sizeof(struct state_list));
}

static void keep_node(void *state)
{
}

void state_list_free(struct state_list *state_list)
{
    int saved = errno;

    if (state_list) {
        tdestroy(state_list->by_range, keep_node);
        tdestroy(state_list->by_name, free);
        free(state_list->states);
        free(state_list);
    }
    errno = saved;
}

int state_list_check_name(const char *noun, const char *name, struct error *error)
{
    if (!name || !*name)
        return REFUSE(error, "a %s needs a name", noun);
    if (strlen(name) > STATE_LIST_NAME_MAX)
        return REFUSE(error, "the name of %s '%s' is longer than %d bytes", noun,
                      SANITIZED(name, 48), STATE_LIST_NAME_MAX);
    if (strcmp(name, SANITIZED(name, STATE_LIST_NAME_MAX + 8)) != 0)
        return REFUSE(error, "the name of %s '%s' is not printable UTF-8", noun,
                      SANITIZED(name, 48));
    return 0;
}

int state_list_check_open(const struct state_list *state_list, const char *name,
                          struct error *error)
{
    if (state_list->sealed)
        return REFUSE(error, "'%s' comes too late: add it before the first restore, move or save",
                      name);
    return 0;
}

static bool are_identical(const struct state *a, const struct state *b)
{
    return a->offset == b->offset && a->size == b->size && a->stride == b->stride &&
           strcmp(a->type, b->type) == 0;
}

static int check_state(const struct state_list *state_list, const struct state *state,
                       struct error *error)
{
    if (state_list_check_name("state", state->name, error) < 0 ||
        state_list_check_name("buffer", state->buffer, error) < 0 ||
        state_list_check_name("type", state->type, error) < 0 ||
        state_list_check_open(state_list, state->name, error) < 0)
        return -1;
    if (state_list->count == STATE_LIST_STATES_MAX)
        return REFUSE(error, "state '%s' is one more than the limit of %d", state->name,
                      STATE_LIST_STATES_MAX);
    if (state->offset > INT64_MAX || state->size > INT64_MAX - state->offset)
        return REFUSE(error, "the end of state '%s' overflows", state->name);
    if (state->stride > state->size)
        return REFUSE(error,
                      "the stride of state '%s', %" PRIu64 " bytes, is past its %" PRIu64 " bytes",
                      state->name, state->stride, state->size);
    if (find(&state_list->by_name, state, compare_names))
        return REFUSE(error, "state '%s' is added twice: give each its own name", state->name);

    const struct state *other =
        state->size > 0 ? find(&state_list->by_range, state, compare_ranges) : NULL;

    if (other && !are_identical(state, other))
        return REFUSE(error, STATE_LIST_OVERLAP, other->name, state->name);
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

static bool make_room(struct state_list *state_list)
{
    if (state_list->count < state_list->capacity)
        return true;

    size_t capacity = 2 * state_list->capacity + 16;
    struct state **states = reallocarray(state_list->states, capacity, sizeof(struct state *));

    if (states) {
        state_list->states = states;
        state_list->capacity = capacity;
    }
    return states;
}

int state_list_add(struct state_list *state_list, const struct state *state, struct error *error)
{
    if (check_state(state_list, state, error) < 0)
        return -1;

    struct state *copy = make_room(state_list) ? copy_state(state) : NULL;

    if (copy && tsearch(copy, &state_list->by_name, compare_names)) {
        if (copy->size == 0 || tsearch(copy, &state_list->by_range, compare_ranges)) {
            state_list->states[state_list->count++] = copy;
            return 0;
        }
        tdelete(copy, &state_list->by_name, compare_names);
    }
    free(copy);
    errno = ENOMEM;
    return error_errno(error, "cannot add state '%s'", state->name);
}

static uint64_t fixed_size(const struct state *state)
{
    return state->stride ? 0 : state->size;
}

void state_list_seal(struct state_list *state_list)
{
    XXH3_state_t hash;

    if (state_list->sealed)
        return;
    if (state_list->count > 0)
        qsort(state_list->states, state_list->count, sizeof(struct state *), compare_positions);
    XXH3_64bits_reset(&hash);
    for (size_t i = 0; i < state_list->count; i++) {
        const struct state *state = state_list->states[i];
        uint64_t numbers[] = {htole64(state->offset), htole64(fixed_size(state)),
                              htole64(state->stride)};

        XXH3_64bits_update(&hash, state->name, strlen(state->name) + 1);
        XXH3_64bits_update(&hash, state->buffer, strlen(state->buffer) + 1);
        XXH3_64bits_update(&hash, state->type, strlen(state->type) + 1);
        XXH3_64bits_update(&hash, numbers, sizeof(numbers));
    }
    state_list->fingerprint = XXH3_64bits_digest(&hash);
    state_list->sealed = true;
}

bool state_list_is_sealed(const struct state_list *state_list)
{
    return state_list->sealed;
}

size_t state_list_count(const struct state_list *state_list)
{
    return state_list->count;
}

const struct state *state_list_at(const struct state_list *state_list, size_t index)
{
    return state_list->states[index];
}

uint64_t state_list_fingerprint(const struct state_list *state_list)
{
    return state_list->fingerprint;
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

int state_list_compare(const struct state_list *saved, const struct state_list *ours,
                       struct error *error)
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
