/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "common/status/rankset.h"

#define SPAN 200

static void assert_reads_as(const char *text, size_t most, const char *expected)
{
    struct rankset set = {0};
    struct text out = {0};

    assert_int_equal(rankset_parse(&set, text, NULL), 0);
    rankset_format_short(&set, most, &out);
    assert_string_equal(text_string(&out), expected);
    text_clear(&out);
    rankset_clear(&set);
}

static void sets_print_ascending_and_merged(void **state)
{
    (void)state;
    assert_reads_as("", 9, "");
    assert_reads_as("7,2-3,0-1,3", 9, "0-3,7");
    assert_reads_as("0-9,2-3,16777215", 9, "0-9,16777215");
    assert_reads_as("0-3,7,9", 3, "0-3,7,9");
    assert_reads_as("0-3,7,9", 2, "0-3,7,... (6 in all)");
}

static void bad_text_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    static const char *const bad[] = {",",     "1,", ",1",  "1-",       "-1",           "3-2",
                                      "1-2-3", "a",  "1 2", "16777216", "0-4294967297", "\033[2J"};
    struct rankset set = {0};
    struct error error;

    assert_int_equal(rankset_add(&set, 4, 5), 0);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_int_equal(rankset_parse(&set, bad[i], &error), -1);
        assert_null(strchr(error.text, '\033'));
    }
    assert_int_equal(rankset_add(&set, 2, 1), -1);
    assert_int_equal(rankset_add(&set, 0, RANK_LIMIT), -1);
    assert_int_equal(rankset_size(&set), 2);
    rankset_clear(&set);
}

static void add_at_random(struct rankset *set, bool *naive, unsigned *seed)
{
    uint32_t first = (uint32_t)rand_r(seed) % (SPAN - 8);
    uint32_t last = first + (uint32_t)rand_r(seed) % 8;

    assert_int_equal(rankset_add(set, first, last), 0);
    memset(naive + first, true, last - first + 1);
}

static void assert_same(const struct rankset *set, const bool *naive)
{
    uint32_t next = RANK_NONE;
    uint32_t size = 0;

    for (uint32_t rank = SPAN; rank-- > 0;) {
        next = naive[rank] ? rank : next;
        size += naive[rank];
        assert_int_equal(rankset_has(set, rank), naive[rank]);
        assert_int_equal(rankset_next(set, rank), next);
    }
    assert_int_equal(rankset_size(set), size);
    for (size_t i = 1; i < set->count; i++)
        assert_true(set->ranges[i].first > set->ranges[i - 1].last + 1);
}

static void random_additions_match_an_array(void **state)
{
    (void)state;
    for (unsigned round = 0, seed = 1; round < 500; round++) {
        struct rankset set = {0};
        struct rankset more = {0};
        bool naive[SPAN] = {false};

        for (unsigned i = 0; i < round % 30; i++)
            add_at_random(&set, naive, &seed);
        assert_same(&set, naive);
        for (unsigned i = 0; i < round % 7; i++)
            add_at_random(&more, naive, &seed);
        assert_int_equal(rankset_add_set(&set, &more), 0);
        assert_int_equal(rankset_add_set(&set, &set), 0);
        assert_same(&set, naive);
        rankset_clear(&set);
        rankset_clear(&more);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_print_ascending_and_merged),
        cmocka_unit_test(bad_text_is_refused_and_changes_nothing),
        cmocka_unit_test(random_additions_match_an_array),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
