/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/byteplan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int live_range(const struct state *state, const struct byteplan_scope *scope,
                      struct byterange *range, struct error *error)
{
    uint64_t start = 0;
    uint64_t end = state->size;

    if (state->stride) {
        if (__builtin_mul_overflow(scope->boundary, state->stride, &end))
            return REFUSE(error, "boundary %" PRId64 " times the stride of state '%s' overflows",
                          scope->boundary, state->name);
        if (end > state->size)
            return REFUSE(error,
                          "boundary %" PRId64 " is past the end of state '%s': it needs %" PRIu64
                          " bytes, and its buffer has %" PRIu64,
                          scope->boundary, state->name, end, state->size);
        start = (uint64_t)scope->since * state->stride;
    }
    *range = (struct byterange){.offset = state->offset + start, .size = end - start};
    return 0;
}

/* All buffers keep their ranges in plan->ranges, one buffer after another. */
static struct bytebuffer *current_buffer(struct byteplan *plan, const char *name)
{
    struct bytebuffer *last = plan->count ? &plan->buffers[plan->count - 1] : NULL;

    if (last && strcmp(last->name, name) == 0)
        return last;
    plan->buffers[plan->count] = (struct bytebuffer){
        .name = name,
        .ranges = last ? last->ranges + last->count : plan->ranges,
    };
    return &plan->buffers[plan->count++];
}

/* States come in order, and overlap only where they are identical. */
static int add_range(struct byteplan *plan, const struct state *state, struct byterange range,
                     struct error *error)
{
    struct bytebuffer *buffer = current_buffer(plan, state->buffer);
    struct byterange *next = buffer->ranges + buffer->count;
    uint64_t end = buffer->count ? next[-1].offset + next[-1].size : 0;

    if (range.offset < end)
        return 0;
    if (range.size > INT64_MAX - plan->size)
        return REFUSE(error, "the checkpoint's size overflows at state '%s'", state->name);
    range.packed = plan->size;
    if (buffer->count && range.offset == end)
        next[-1].size += range.size;
    else
        buffer->ranges[buffer->count++] = range;
    plan->size += range.size;
    return 0;
}

static int add_states(struct byteplan *plan, const struct state_list *state_list,
                      const struct byteplan_scope *scope, struct error *error)
{
    for (size_t i = 0; i < state_list_count(state_list); i++) {
        const struct state *state = state_list_at(state_list, i);
        struct byterange range = {0};

        if (state->size == 0 ||
            scope->states == (state->stride ? BYTEPLAN_WHOLE : BYTEPLAN_GROWING))
            continue;
        if (live_range(state, scope, &range, error) < 0 || add_range(plan, state, range, error) < 0)
            return -1;
    }
    return 0;
}

int byteplan_make(struct byteplan *plan, const struct state_list *state_list,
                  struct byteplan_scope scope, struct error *error)
{
    *plan = (struct byteplan){0};
    if (!state_list_is_sealed(state_list))
        return REFUSE(error, "only a sealed layout has a plan");
    if (scope.boundary < 1)
        return REFUSE(error, "boundary %" PRId64 " cannot be saved: boundaries count from 1",
                      scope.boundary);
    if (scope.since < 0 || scope.since >= scope.boundary)
        return REFUSE(error,
                      "boundary %" PRId64 " does not follow %" PRId64 ": boundaries must rise",
                      scope.boundary, scope.since);
    plan->fingerprint = state_list_fingerprint(state_list);
    plan->buffers = reallocarray(NULL, state_list_count(state_list) + 1, sizeof(*plan->buffers));
    plan->ranges = reallocarray(NULL, state_list_count(state_list) + 1, sizeof(*plan->ranges));

    int result = plan->buffers && plan->ranges ? add_states(plan, state_list, &scope, error)
                                               : error_errno(error, "cannot plan a checkpoint");

    if (result < 0)
        byteplan_clear(plan);
    return result;
}

void byteplan_clear(struct byteplan *plan)
{
    KEEP_ERRNO(free(plan->buffers));
    KEEP_ERRNO(free(plan->ranges));
    *plan = (struct byteplan){0};
}
