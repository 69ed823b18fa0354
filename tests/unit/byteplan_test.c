/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/checkpoint/byteplan.h"

#define BUFFERS 3
#define SPAN 64
#define TRIES 12

static const char *const buffer_names[BUFFERS] = {"a", "b", "c"};
static struct error error;

#define assert_refused(call, words)                                                                \
    do {                                                                                           \
        assert_int_equal(call, -1);                                                                \
        assert_int_equal(errno, EINVAL);                                                           \
        if (!strstr(error.text, words))                                                            \
            fail_msg("'%s' is not in: %s", words, error.text);                                     \
    } while (0)

/* Takes states up to one without a name. */
static struct state_list *layout_of(const struct state *states)
{
    struct state_list *state_list = state_list_new();

    for (; states->name; states++)
        assert_int_equal(state_list_add(state_list, states, &error), 0);
    return state_list;
}

#define LAYOUT(...) layout_of((const struct state[]){__VA_ARGS__, {0}})

static int add(struct state_list *state_list, struct state state)
{
    return state_list_add(state_list, &state, &error);
}

static int plan_for(struct state_list *state_list, int64_t boundary, struct byteplan *plan)
{
    state_list_seal(state_list);
    return byteplan_make(plan, state_list, (struct byteplan_scope){.boundary = boundary}, &error);
}

static void touching_ranges_merge_and_buffers_come_in_name_order(void **unused)
{
    struct state_list *state_list =
        LAYOUT({"log", "z", "u8", 8, 80, 8}, {"head", "z", "u8", 0, 8, 0},
               {"tail", "z", "u8", 88, 4, 0}, {"other", "m", "u8", 5, 3, 0});
    struct byteplan plan;

    (void)unused;
    assert_int_equal(plan_for(state_list, 2, &plan), 0);
    assert_int_equal(plan.count, 2);
    assert_string_equal(plan.buffers[0].name, "m");
    assert_int_equal(plan.buffers[1].count, 2);
    assert_memory_equal(plan.buffers[1].ranges, ((struct byterange[]){{0, 24, 3}, {88, 4, 27}}),
                        2 * sizeof(struct byterange));
    assert_int_equal(plan.size, 31);
    assert_int_equal(plan.fingerprint, state_list_fingerprint(state_list));
    byteplan_clear(&plan);

    assert_int_equal(plan_for(state_list, 10, &plan), 0);
    assert_int_equal(plan.buffers[1].count, 1);
    byteplan_clear(&plan);
    state_list_free(state_list);
}

static void overlap_is_checked_over_the_full_capacity(void **unused)
{
    struct state_list *state_list = LAYOUT({"log", "m", "f32", 100, 80, 8});

    (void)unused;
    assert_refused(add(state_list, (struct state){"x", "m", "f32", 179, 4, 0}),
                   "'log' and 'x' overlap");
    assert_refused(add(state_list, (struct state){"x", "m", "f32", 100, 80, 0}), "overlap");
    assert_refused(add(state_list, (struct state){"x", "m", "f32", 100, 80, 4}), "overlap");
    assert_refused(add(state_list, (struct state){"x", "m", "i32", 100, 80, 8}), "overlap");
    assert_int_equal(add(state_list, (struct state){"twin", "m", "f32", 100, 80, 8}), 0);
    assert_int_equal(add(state_list, (struct state){"before", "m", "f32", 0, 100, 0}), 0);
    assert_int_equal(add(state_list, (struct state){"after", "m", "f32", 180, 4, 0}), 0);
    assert_int_equal(add(state_list, (struct state){"elsewhere", "n", "f32", 104, 4, 0}), 0);
    state_list_free(state_list);
}

static void bad_states_are_refused_by_name(void **unused)
{
    struct state_list *state_list = LAYOUT({"w", "m", "u8", 0, 8, 0});
    char long_name[STATE_LIST_NAME_MAX + 2] = "";

    (void)unused;
    memset(long_name, 'x', STATE_LIST_NAME_MAX + 1);
    assert_refused(add(state_list, (struct state){"w", "n", "u8", 0, 8, 0}), "'w' is added twice");
    assert_refused(add(state_list, (struct state){"", "n", "u8", 0, 8, 0}), "needs a name");
    assert_refused(add(state_list, (struct state){long_name, "n", "u8", 0, 8, 0}),
                   "longer than 255");
    assert_refused(add(state_list, (struct state){"a\033[2J", "n", "u8", 0, 8, 0}),
                   "not printable");
    assert_refused(add(state_list, (struct state){"v", "n", "u8", 8, UINT64_MAX, 0}),
                   "'v' overflows");
    assert_refused(add(state_list, (struct state){"v", "n", "u8", INT64_MAX, 1, 0}),
                   "'v' overflows");
    assert_refused(add(state_list, (struct state){"v", "n", "u8", 0, 8, 9}), "stride of state 'v'");
    state_list_seal(state_list);
    assert_refused(add(state_list, (struct state){"v", "n", "u8", 0, 8, 0}), "'v' comes too late");
    assert_int_equal(state_list_count(state_list), 1);
    state_list_free(state_list);
}

static void bad_boundaries_are_refused_by_name(void **unused)
{
    struct state_list *state_list = LAYOUT({"log", "m", "u8", 0, 80, 8});
    struct state_list *huge = LAYOUT({"p", "p", "u8", 0, INT64_MAX, 0}, {"q", "q", "u8", 0, 1, 0});
    struct byteplan plan;

    (void)unused;
    assert_refused(byteplan_make(&plan, state_list, (struct byteplan_scope){.boundary = 1}, &error),
                   "sealed");
    assert_refused(plan_for(state_list, 0, &plan), "boundary 0");
    assert_refused(plan_for(state_list, -3, &plan), "boundary -3");
    assert_refused(plan_for(state_list, 11, &plan), "past the end of state 'log'");
    assert_refused(plan_for(state_list, INT64_C(1) << 61, &plan), "state 'log' overflows");
    assert_refused(plan_for(huge, 1, &plan), "overflows at state 'q'");
    state_list_free(state_list);
    state_list_free(huge);
}

/* With NULL for `difference`, the two must mean the same. */
static void assert_compares(struct state_list *ours, const char *difference)
{
    struct state_list *saved = LAYOUT({"w", "m", "f32", 0, 8, 0}, {"log", "m", "u8", 8, 80, 8});

    state_list_seal(saved);
    state_list_seal(ours);
    assert_int_equal(state_list_fingerprint(saved) == state_list_fingerprint(ours), !difference);
    if (difference)
        assert_refused(state_list_compare(saved, ours, &error), difference);
    else
        assert_int_equal(state_list_compare(saved, ours, &error), 0);
    state_list_free(saved);
    state_list_free(ours);
}

static void the_fingerprint_changes_exactly_when_the_meaning_does(void **unused)
{
    const struct state w = {"w", "m", "f32", 0, 8, 0};
    const struct state log = {"log", "m", "u8", 8, 80, 8};

    (void)unused;
    assert_compares(LAYOUT(log, w), NULL);
    assert_compares(LAYOUT(w, {"log", "m", "u8", 8, 800, 8}), NULL);
    assert_compares(LAYOUT(log), "'w' was saved, and is not added");
    assert_compares(LAYOUT(w, log, {"v", "v", "u8", 0, 1, 0}), "'v' is added here");
    assert_compares(LAYOUT(log, {"w", "m", "i32", 0, 8, 0}), "saved as f32, and is i32");
    assert_compares(LAYOUT(log, {"w", "m", "f32", 0, 4, 0}), "8 bytes, and has 4");
    assert_compares(LAYOUT(log, {"w", "m", "f32", 90, 8, 0}), "is at byte 90");
    assert_compares(LAYOUT(w, {"log", "m", "u8", 8, 80, 4}), "stride 8, and has 4");
}

/* The naive reference: a list of states, and a flag for each byte. */
struct reference {
    struct state states[TRIES];
    size_t count;
    bool live[BUFFERS][SPAN];
};

static bool reference_accepts(const struct reference *reference, const struct state *b)
{
    for (const struct state *a = reference->states; a < reference->states + reference->count; a++) {
        bool same = a->offset == b->offset && a->size == b->size && a->stride == b->stride &&
                    a->type == b->type;

        for (uint64_t byte = b->offset; byte < b->offset + b->size; byte++) {
            if (a->buffer == b->buffer && byte >= a->offset && byte < a->offset + a->size && !same)
                return false;
        }
    }
    return true;
}

static bool reference_plans(struct reference *reference, struct byteplan_scope scope)
{
    memset(reference->live, 0, sizeof(reference->live));
    for (const struct state *state = reference->states;
         state < reference->states + reference->count; state++) {
        uint64_t end = state->stride ? (uint64_t)scope.boundary * state->stride : state->size;

        if (scope.states == (state->stride ? BYTEPLAN_WHOLE : BYTEPLAN_GROWING))
            continue;
        if (end > state->size)
            return false;
        for (uint64_t byte = (uint64_t)scope.since * state->stride; byte < end; byte++)
            reference->live[state->buffer[0] - 'a'][state->offset + byte] = true;
    }
    return true;
}

static void assert_plan_matches(const struct byteplan *plan, const struct reference *reference)
{
    uint64_t packed = 0;
    size_t buffers = 0;

    for (size_t b = 0; b < BUFFERS; b++) {
        struct byterange runs[SPAN];
        size_t count = 0;

        for (uint64_t byte = 0; byte < SPAN; byte++) {
            if (!reference->live[b][byte])
                continue;
            if (count == 0 || !reference->live[b][byte - 1])
                runs[count++] = (struct byterange){byte, 0, packed};
            runs[count - 1].size++;
            packed++;
        }
        if (count == 0)
            continue;
        assert_true(buffers < plan->count);
        assert_string_equal(plan->buffers[buffers].name, buffer_names[b]);
        assert_int_equal(plan->buffers[buffers].count, count);
        assert_memory_equal(plan->buffers[buffers++].ranges, runs, count * sizeof(*runs));
    }
    assert_int_equal(plan->count, buffers);
    assert_int_equal(plan->size, packed);
}

static uint64_t below(unsigned *seed, unsigned limit)
{
    return (unsigned)rand_r(seed) % limit;
}

static struct state_list *random_layout(unsigned *seed, struct reference *reference)
{
    static const char *const types[] = {"u8", "f32"};
    struct state_list *state_list = state_list_new();

    for (int i = 0; i < TRIES; i++) {
        char name[] = {(char)('z' - i), '\0'};
        struct state state = {name,
                              buffer_names[below(seed, BUFFERS)],
                              types[below(seed, 2)],
                              4 * below(seed, 12),
                              4 * below(seed, 5),
                              0};

        if (state.size > 0 && below(seed, 2))
            state.stride = 1 + below(seed, 2);
        if (reference->count > 0 && below(seed, 6) == 0)
            state = reference->states[below(seed, (unsigned)reference->count)];
        state.name = name;

        bool accepted = reference_accepts(reference, &state);

        assert_int_equal(add(state_list, state) == 0, accepted);
        state.name = NULL;
        if (accepted)
            reference->states[reference->count++] = state;
    }
    state_list_seal(state_list);
    return state_list;
}

static void plans_match_a_byte_map_on_random_layouts(void **unused)
{
    int planned = 0;

    (void)unused;
    for (unsigned round = 0; round < 5000; round++) {
        unsigned seed = round;
        struct reference reference = {0};
        struct state_list *state_list = random_layout(&seed, &reference);
        struct byteplan_scope scope = {.states = below(&seed, 3),
                                       .boundary = 1 + (int64_t)below(&seed, 4)};
        struct byteplan plan;

        scope.since = (int64_t)below(&seed, (unsigned)scope.boundary);

        bool possible = reference_plans(&reference, scope);

        assert_int_equal(byteplan_make(&plan, state_list, scope, &error) == 0, possible);
        if (possible)
            assert_plan_matches(&plan, &reference);
        planned += possible;
        byteplan_clear(&plan);
        state_list_free(state_list);
    }
    assert_in_range(planned, 3000, 4900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(touching_ranges_merge_and_buffers_come_in_name_order),
        cmocka_unit_test(overlap_is_checked_over_the_full_capacity),
        cmocka_unit_test(bad_states_are_refused_by_name),
        cmocka_unit_test(bad_boundaries_are_refused_by_name),
        cmocka_unit_test(the_fingerprint_changes_exactly_when_the_meaning_does),
        cmocka_unit_test(plans_match_a_byte_map_on_random_layouts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
