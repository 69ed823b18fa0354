/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/restart/suspect_file.h"
#include "common/text/units.h"

#define THEN (1700000000 * SECOND)
#define WRITERS 4
#define EACH 10

static void add(struct suspect_list *suspects, const char *node, enum suspect_reason reason,
                int64_t time)
{
    struct suspect_entry evidence = {.reason = reason, .time = time};

    snprintf(evidence.node, sizeof(evidence.node), "%s", node);
    assert_int_equal(suspect_list_add(suspects, &evidence), 0);
}

static void evidence_halves_each_day_and_is_then_dropped(void **state)
{
    struct suspect_list suspects = {0};

    (void)state;
    add(&suspects, "n1", SUSPECT_LOST, THEN);
    assert_float_equal(suspect_list_score(&suspects, "n1", THEN), 1, 1e-6);
    assert_float_equal(suspect_list_score(&suspects, "n1", THEN + 2 * DAY), 0.25, 1e-6);
    assert_float_equal(suspect_list_score(&suspects, "n2", THEN), 0, 1e-6);
    assert_in_range(suspect_list_ends(&suspects, "n1", THEN) - THEN, DAY, DAY + MINUTE);
    suspect_list_fade(&suspects, THEN + 6 * DAY);
    assert_int_equal(suspects.count, 1);
    suspect_list_fade(&suspects, THEN + 7 * DAY);
    assert_int_equal(suspects.count, 0);
    suspect_list_clear(&suspects);
}

static void one_failure_makes_no_suspect_but_two_jobs_do(void **state)
{
    struct suspect_list suspects = {0};

    (void)state;
    add(&suspects, "n1", SUSPECT_ONCE, THEN);
    assert_true(suspect_list_score(&suspects, "n1", THEN) < SUSPECT_THRESHOLD);
    add(&suspects, "n1", SUSPECT_ONCE, THEN + DAY);
    assert_true(suspect_list_score(&suspects, "n1", THEN + DAY) >= SUSPECT_THRESHOLD);
    suspect_list_clear(&suspects);
}

static void evidence_from_far_in_the_future_is_ignored(void **state)
{
    struct suspect_list suspects = {0};

    (void)state;
    add(&suspects, "n1", SUSPECT_LOST, THEN + 400 * DAY);
    add(&suspects, "n2", SUSPECT_LOST, THEN + MINUTE);
    assert_float_equal(suspect_list_score(&suspects, "n1", THEN), 0, 1e-6);
    assert_float_equal(suspect_list_score(&suspects, "n2", THEN), 1, 1e-6);
    suspect_list_clear(&suspects);
}

static void a_full_list_drops_its_oldest_entry(void **state)
{
    struct suspect_list suspects = {0};

    (void)state;
    add(&suspects, "z", SUSPECT_LOST, THEN - 1);
    for (int i = 0; i < SUSPECT_ENTRIES_MAX; i++)
        add(&suspects, "a", SUSPECT_LOST, THEN);
    assert_int_equal(suspects.count, SUSPECT_ENTRIES_MAX);
    assert_float_equal(suspect_list_score(&suspects, "z", THEN), 0, 1e-6);
    suspect_list_clear(&suspects);
}

static void the_sample_of_version_1_is_read(void **state)
{
    struct text folder = {0};
    struct text hosts = {0};

    (void)state;
    text_add(&folder, "%s/samples/suspects-1", getenv("TESTS_DIR"));
    suspect_file_hosts(text_string(&folder), THEN, sizeof("n2,n10"), &hosts);
    assert_string_equal(text_string(&hosts), "n2,n10");
    text_clear(&hosts);

    /* A list that is too long loses whole names. */
    suspect_file_hosts(text_string(&folder), THEN, sizeof("n2,n1"), &hosts);
    assert_string_equal(text_string(&hosts), "n2");
    text_clear(&folder);
    text_clear(&hosts);
}

static void damaged_lines_are_skipped_and_another_version_is_refused(void **state)
{
    char damaged[] = "slurm-mesh suspects 1\nn1 lost\nn[1-9] lost 5 1 x\nn1 what 5 1 x\n"
                     "n1 lost -5 1 x\nn3 lost 5 1 \033[2Jtext\nn4 lost 5 1";
    char newer[] = "slurm-mesh suspects 2\n";
    struct suspect_list suspects = {0};

    (void)state;
    assert_int_equal(suspect_list_parse(&suspects, damaged, NULL), 0);
    assert_int_equal(suspects.count, 2);
    assert_string_equal(suspects.evidence[0].text, "text");
    suspect_list_clear(&suspects);
    assert_int_equal(suspect_list_parse(&suspects, newer, NULL), -1);
}

/* The clock is frozen, or on a busy machine a writer could time out and go on without the lock. */
int64_t clock_steady(void)
{
    return 0;
}

static void *write_some(void *folder)
{
    for (int i = 0; i < EACH; i++)
        suspect_file_add(folder, &(struct suspect_entry){.node = "n1", .time = THEN}, NULL);
    return NULL;
}

static void jobs_that_write_at_once_lose_nothing(void **state)
{
    char folder[] = "/tmp/suspects-test.XXXXXX";
    struct suspect_list suspects = {0};
    struct text lock = {0};
    pthread_t threads[WRITERS];

    (void)state;
    assert_non_null(mkdtemp(folder));
    for (int i = 0; i < WRITERS; i++)
        pthread_create(&threads[i], NULL, write_some, folder);
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(suspect_file_load(&suspects, folder, NULL), 0);
    assert_int_equal(suspects.count, WRITERS * EACH);
    suspect_list_clear(&suspects);

    assert_int_equal(suspect_file_forget(folder, NULL), 0);
    text_add(&lock, "%s/suspects.lock", folder);
    unlink(text_string(&lock));
    text_clear(&lock);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(evidence_halves_each_day_and_is_then_dropped),
        cmocka_unit_test(one_failure_makes_no_suspect_but_two_jobs_do),
        cmocka_unit_test(evidence_from_far_in_the_future_is_ignored),
        cmocka_unit_test(a_full_list_drops_its_oldest_entry),
        cmocka_unit_test(the_sample_of_version_1_is_read),
        cmocka_unit_test(damaged_lines_are_skipped_and_another_version_is_refused),
        cmocka_unit_test(jobs_that_write_at_once_lose_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
