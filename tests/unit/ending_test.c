/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "common/verdict/ending.h"

/* Each hook leaves a letter. */
static char trace[8];
static struct ending *ending;

static void clean_local(void *arg)
{
    /* Calling back must neither repeat this hook nor start the next inside it. */
    ending_tick(ending, 0);
    ((char *)arg)[strlen(arg)] = 'L';
}

static void clean_final(void *arg)
{
    ending_tick(ending, INT64_MAX);
    ((char *)arg)[strlen(arg)] = 'F';
}

static void start(uint32_t parties)
{
    memset(trace, 0, sizeof trace);
    ending = ending_create(parties, &(struct ending_hooks){clean_local, clean_final}, trace);
}

static void finish(void)
{
    assert_true(ending_is_over(ending));
    ending_begin(ending, 0);
    ending_acknowledge(ending, 0);
    ending_tick(ending, INT64_MAX);
    assert_string_equal(trace, "LF");
    ending_destroy(ending);
}

static void the_final_clean_up_waits_for_every_party(void **state)
{
    (void)state;
    start(2);
    ending_acknowledge(ending, 0);
    ending_tick(ending, INT64_MAX);
    assert_string_equal(trace, "");
    ending_begin(ending, 100);
    ending_acknowledge(ending, 0);
    ending_acknowledge(ending, 2);
    assert_string_equal(trace, "L");
    assert_false(ending_is_over(ending));
    ending_acknowledge(ending, 1);
    finish();
}

static void missing_parties_are_given_up_at_the_earliest_deadline(void **state)
{
    (void)state;
    start(2);
    ending_begin(ending, 100);
    ending_begin(ending, 200);
    ending_acknowledge(ending, 0);
    ending_tick(ending, 99);
    assert_string_equal(trace, "L");
    ending_tick(ending, 100);
    finish();
}

static void with_no_parties_both_clean_ups_run_at_the_beginning(void **state)
{
    (void)state;
    start(0);
    assert_string_equal(trace, "");
    ending_begin(ending, 100);
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_final_clean_up_waits_for_every_party),
        cmocka_unit_test(missing_parties_are_given_up_at_the_earliest_deadline),
        cmocka_unit_test(with_no_parties_both_clean_ups_run_at_the_beginning),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
