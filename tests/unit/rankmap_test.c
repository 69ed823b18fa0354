/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/status/rankmap.h"

#define SPAN 7000 /* several blocks, and part of one */
#define MILLION (1U << 20)
#define VALUE_COUNT 8

/* The linker's --wrap sends the map's allocations here, so that the nth can be made to fail. */
static long allocations_left = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */
#define FALLIBLE(name, parameters, arguments)                                                      \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return allocations_left-- == 0 ? NULL : __real_##name arguments;                           \
    }

typedef int comparison(const void *, const void *);

FALLIBLE(malloc, (size_t size), (size))
FALLIBLE(calloc, (size_t count, size_t size), (count, size))
FALLIBLE(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
FALLIBLE(tsearch, (const void *key, void **root, comparison *compare), (key, root, compare))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */

/* The naive reference map is an array of indexes into this table, where 0 is no value. */
static const struct rankvalue values[VALUE_COUNT] = {
    [1] = {STATUS_RUNNING, NULL, 0},     [2] = {STATUS_NOT_EXIST, NULL, 0},
    [3] = {STATUS_FAILED, "exit 1", 0},  [4] = {STATUS_FAILED, "exit 2", 0},
    [5] = {STATUS_STOPPED, "exit 1", 0}, [6] = {STATUS_TIMEOUT, NULL, 5},
    [7] = {STATUS_TIMEOUT, "", 5},
};

enum {
    A = 1,
    B = 3,
    C = 5
};

static int index_of(const struct rankvalue *value)
{
    for (int i = 1; i < VALUE_COUNT; i++) {
        if (value->status == values[i].status && value->duration == values[i].duration &&
            !value->message == !values[i].message &&
            (!value->message || strcmp(value->message, values[i].message) == 0))
            return i;
    }
    return -1;
}

static void set(struct rankmap *map, uint32_t first, uint32_t last, int index)
{
    assert_int_equal(rankmap_set(map, first, last, &values[index], NULL), 0);
}

/* Builds a map from triples of first, last and value. A value of 0 ends the list. */
static struct rankmap *map_of(const uint32_t *runs)
{
    struct rankmap *map = rankmap_create();

    for (; runs[2]; runs += 3)
        set(map, runs[0], runs[1], (int)runs[2]);
    return map;
}

#define MAP(...) map_of((const uint32_t[]){__VA_ARGS__, 0, 0, 0})

static bool maps_equal(const struct rankmap *a, const struct rankmap *b)
{
    struct rankrun left;
    struct rankrun right;
    uint32_t rank = 0;

    for (; rankmap_next_run(a, rank, &left); rank = left.last + 1) {
        if (!rankmap_next_run(b, rank, &right) || left.first != right.first ||
            left.last != right.last || !rankvalue_equal(&left.value, &right.value))
            return false;
    }
    return rankmap_next_rank(b, rank) == RANK_NONE;
}

static void assert_same_runs(const struct rankmap *map, const uint8_t *naive)
{
    uint8_t seen[SPAN + 1] = {0};
    struct rankrun run;

    for (uint32_t rank = 0; rankmap_next_run(map, rank, &run); rank = run.last + 1) {
        assert_true(run.last < SPAN);
        assert_true(run.first == 0 || seen[run.first - 1] != index_of(&run.value));
        memset(seen + run.first, index_of(&run.value), run.last - run.first + 1);
    }
    assert_int_equal(memcmp(seen, naive, SPAN), 0);
}

static void assert_same_answers(const struct rankmap *map, const uint8_t *naive, uint32_t probe)
{
    uint32_t counts[STATUS_COUNT] = {0};
    uint32_t failed = RANK_NONE, next = RANK_NONE;
    struct rankset sets[STATUS_COUNT] = {0};
    struct rankvalue value;

    assert_int_equal(rankmap_by_status(map, sets), 0);
    for (uint32_t rank = SPAN; rank-- > 0;) {
        enum status status = values[naive[rank]].status;

        if (!naive[rank])
            continue;
        counts[status]++;
        next = rank >= probe ? rank : next;
        failed = status_is_failure(status) ? rank : failed;
        assert_true(rankset_has(&sets[status], rank));
    }
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        assert_int_equal(rankmap_count(map, status), counts[status]);
        assert_int_equal(rankset_size(&sets[status]), counts[status]);
        rankset_clear(&sets[status]);
    }
    assert_int_equal(rankmap_get(map, probe, &value) ? index_of(&value) : 0, naive[probe]);
    assert_int_equal(rankmap_next_rank(map, probe), next);
    assert_int_equal(rankmap_lowest_failed(map), failed);
}

struct inversion {
    uint8_t seen[SPAN];
    bool visited[VALUE_COUNT];
    int64_t lowest;
};

static void note_value(const struct rankvalue *value, const struct rankset *ranks, void *arg)
{
    struct inversion *inversion = arg;
    int index = index_of(value);

    assert_true(index > 0 && !inversion->visited[index]);
    assert_true(ranks->ranges[0].first > inversion->lowest);
    inversion->visited[index] = true;
    inversion->lowest = ranks->ranges[0].first;
    for (const struct rankrange *at = ranks->ranges; at < ranks->ranges + ranks->count; at++)
        memset(inversion->seen + at->first, index, at->last - at->first + 1);
}

static void assert_same_inversion(const struct rankmap *map, const uint8_t *naive)
{
    struct inversion inversion = {.lowest = -1};

    assert_int_equal(rankmap_invert(map, note_value, &inversion), 0);
    assert_int_equal(memcmp(inversion.seen, naive, SPAN), 0);
}

/* Half of the ranks are at or next to a multiple of 1,024, to hit the edges of blocks. */
static uint32_t random_rank(unsigned *seed)
{
    uint32_t rank = (uint32_t)rand_r(seed) % SPAN;

    return rank > 1024 && rand_r(seed) % 2 ? rank / 1024 * 1024 + 1 - rank % 3 : rank;
}

static void set_at_random(struct rankmap *map, uint8_t *naive, unsigned *seed)
{
    uint32_t a = random_rank(seed);
    uint32_t b = rand_r(seed) % 3 ? a : random_rank(seed);
    uint32_t first = a < b ? a : b;
    uint32_t last = a < b ? b : a;
    int index = 1 + rand_r(seed) % (VALUE_COUNT - 1);

    set(map, first, last, index);
    memset(naive + first, index, last - first + 1);
}

static void random_operations_match_an_array(void **state)
{
    (void)state;
    for (unsigned round = 0, seed = 1; round < 30; round++) {
        struct rankmap *map = rankmap_create();
        uint8_t naive[SPAN] = {0};

        for (unsigned step = 0; step < 30; step++) {
            struct rankmap *top = rankmap_create();

            set_at_random(map, naive, &seed);
            assert_same_runs(map, naive);
            for (unsigned i = 0; i < step % 5; i++)
                set_at_random(top, naive, &seed);
            assert_int_equal(rankmap_overlay(map, top, NULL), 0);
            assert_same_runs(map, naive);
            assert_same_answers(map, naive, random_rank(&seed));
            assert_same_inversion(map, naive);
            rankmap_destroy(top);
        }
        set(map, 0, MILLION - 1, A);
        assert_true(rankmap_footprint(map) < 9000);
        rankmap_destroy(map);
    }
}

static void an_overlay_that_covers_two_runs_makes_one(void **state)
{
    (void)state;
    struct rankmap *map = MAP(0, 3, A, 4, 7, B);
    struct rankmap *top = MAP(0, 7, C);
    struct rankrun run;

    assert_int_equal(rankmap_overlay(map, top, NULL), 0);
    assert_true(rankmap_next_run(map, 0, &run));
    assert_true(run.first == 0 && run.last == 7 && index_of(&run.value) == C);
    assert_true(rankmap_next_run(map, 5, &run));
    assert_int_equal(run.first, 5);
    assert_false(rankmap_next_run(map, 8, &run));
    rankmap_destroy(map);
    rankmap_destroy(top);
}

static void the_overlay_wins_and_gaps_show_through(void **state)
{
    (void)state;
    struct rankmap *map = MAP(0, 9, A, 15, 19, A, 30, 49, C, 60, 69, C);
    struct rankmap *top = MAP(9, 11, B, 25, 29, B, 30, 39, C, 40, 49, B, 50, 59, C);
    struct rankmap *both =
        MAP(0, 8, A, 9, 11, B, 15, 19, A, 25, 29, B, 30, 39, C, 40, 49, B, 50, 69, C);

    assert_false(maps_equal(map, both));
    assert_int_equal(rankmap_overlay(map, top, NULL), 0);
    assert_int_equal(rankmap_overlay(map, map, NULL), 0);
    assert_true(maps_equal(map, both));
    set(both, RANK_LIMIT - 1, RANK_LIMIT - 1, A);
    assert_false(maps_equal(map, both));
    assert_false(maps_equal(both, map));
    rankmap_destroy(map);
    rankmap_destroy(top);
    rankmap_destroy(both);
}

static void an_invalid_range_is_refused(void **state)
{
    (void)state;
    struct rankmap *map = rankmap_create();

    assert_int_equal(rankmap_set(map, 2, 1, &values[A], NULL), -1);
    assert_int_equal(rankmap_set(map, 0, RANK_LIMIT, &values[A], NULL), -1);
    assert_int_equal(rankmap_next_rank(map, 0), RANK_NONE);
    assert_int_equal(rankmap_next_rank(map, RANK_NONE), RANK_NONE);
    rankmap_destroy(map);
}

/* Tries a change with its nth allocation failing. Returns whether the change succeeded. */
static bool survives_failure(long nth, const struct rankmap *top)
{
    struct rankmap *map = MAP(0, 4095, A, 4100, 4200, C);
    struct rankmap *before = MAP(0, 4095, A, 4100, 4200, C);
    struct error error;

    allocations_left = nth;

    int result =
        top ? rankmap_overlay(map, top, &error) : rankmap_set(map, 5, 9000, &values[4], &error);

    allocations_left = -1;
    assert_int_equal(maps_equal(map, before), result < 0);
    assert_true(result == 0 || strstr(error.text, "out of memory"));
    set(map, 0, MILLION - 1, A);
    set(before, 0, MILLION - 1, A);
    assert_int_equal(rankmap_footprint(map), rankmap_footprint(before));
    rankmap_destroy(map);
    rankmap_destroy(before);
    return result == 0;
}

static void a_failed_allocation_changes_nothing(void **state)
{
    (void)state;
    struct rankmap *top = MAP(5, 6, B, 3000, 4150, 4, 9000, 20000, 6);
    long nth = 0;

    while (!survives_failure(nth, NULL))
        nth++;
    assert_true(nth >= 6);
    for (nth = 0; !survives_failure(nth, top);)
        nth++;
    assert_true(nth >= 12);
    rankmap_destroy(top);
}

static void a_million_ranks_stay_small(void **state)
{
    (void)state;
    struct rankmap *map = MAP(0, MILLION - 1, A);

    for (uint32_t rank = 0; rank < MILLION; rank += 7)
        set(map, rank, rank, 2);
    assert_true(rankmap_footprint(map) <= 5 << 20);
    for (uint32_t rank = 0; rank < MILLION; rank += 7)
        set(map, rank, rank, A);
    assert_true(rankmap_footprint(map) <= 16 << 10);
    rankmap_destroy(map);
}

static void a_message_is_freed_with_its_last_rank(void **state)
{
    (void)state;
    struct rankmap *map = rankmap_create();
    char message[32];
    struct rankvalue value = {STATUS_FAILED, message, 0};

    for (uint32_t rank = 0; rank < 100000; rank++) {
        snprintf(message, sizeof message, "exit %u", rank);
        assert_int_equal(rankmap_set(map, rank, rank, &value, NULL), 0);
    }
    assert_true(rankmap_get(map, 77777, &value));
    assert_int_equal(rankmap_set(map, 0, MILLION - 1, &value, NULL), 0);
    assert_true(rankmap_get(map, 3, &value));
    assert_string_equal(value.message, "exit 77777");
    assert_true(rankmap_footprint(map) <= 16 << 10);
    rankmap_destroy(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_operations_match_an_array),
        cmocka_unit_test(an_overlay_that_covers_two_runs_makes_one),
        cmocka_unit_test(the_overlay_wins_and_gaps_show_through),
        cmocka_unit_test(an_invalid_range_is_refused),
        cmocka_unit_test(a_failed_allocation_changes_nothing),
        cmocka_unit_test(a_million_ranks_stay_small),
        cmocka_unit_test(a_message_is_freed_with_its_last_rank),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
