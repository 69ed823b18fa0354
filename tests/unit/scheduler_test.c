/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "common/scheduler/hints.h"
#include "common/scheduler/lease_mark.h"
#include "common/scheduler/totals.h"
#include "common/text/hostnames.h"

static void add_name(const char *name, void *names)
{
    text_add(names, "%s ", name);
}

static void assert_names(const char *list, const char *expected)
{
    struct text names = {0};

    assert_int_equal(hostnames_check(list, NULL), 0);
    hostnames_visit(list, add_name, &names);
    assert_string_equal(text_string(&names), expected);
    text_clear(&names);
}

static void host_lists_expand_as_in_slurm(void **state)
{
    assert_names("", "");
    assert_names("n1,,n2,", "n1 n2 ");
    assert_names("n[8-10,3],login", "n8 n9 n10 n3 login ");
    assert_names("n[098-100]", "n098 n099 n100 ");
    assert_names("r[1-2]n[1,3]-ib", "r1n1-ib r1n3-ib r2n1-ib r2n3-ib ");
}

static void a_bad_or_huge_host_list_is_refused_and_names_nothing(void **state)
{
    static const char *const lists[] = {"n[",
                                        "n[]",
                                        "n]",
                                        "n[1,]",
                                        "n[2-1]",
                                        "n[1-2-3]",
                                        "n[[1]]",
                                        "n 1",
                                        "n[1234567890]",
                                        "n[0-16384]",
                                        "n1,n[1-16384]",
                                        "[1-999][1-999]",
                                        "n[a-b]",
                                        "n[1-999999999]",
                                        "[1][1][1][1][1]"};
    struct text names = {0};

    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++) {
        assert_int_equal(hostnames_check(lists[i], NULL), -1);
        hostnames_visit(lists[i], add_name, &names);
    }
    assert_int_equal(names.length, 0);
    assert_int_equal(hostnames_check("n[1-16384]", NULL), 0);
}

static void a_mark_counts_only_whole_and_at_the_end(void **state)
{
    static const char *const others[] = {NULL,
                                         "",
                                         "mesh-lease{expired=0@5} more",
                                         "xmesh-lease{expired=0@5}",
                                         "mesh-lease{expired=0@5",
                                         "mesh-lease{expired=@5}",
                                         "mesh-lease{expired=0@-5}",
                                         "mesh-lease{expired=0@999999999999}"};
    struct lease_mark mark;

    assert_string_equal(lease_mark_word(2, 1700000000 * SECOND + 7).text, "expired=2@1700000000");
    assert_true(lease_mark_read(&mark, "my text mesh-lease{expired=2@1700000000}"));
    assert_int_equal(mark.restarts, 2);
    assert_int_equal(mark.since, 1700000000 * SECOND);
    assert_int_equal(mark.offset, strlen("my text"));
    assert_true(lease_mark_read(&mark, "mesh-lease{expired=0@5}"));
    assert_int_equal(mark.offset, 0);
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        assert_false(lease_mark_read(&mark, others[i]));
}

static struct totals totals_of_spec(const char *spec, enum strategy strategy)
{
    struct bundle_list request = {.strategy = strategy};

    assert_int_equal(bundle_list_parse(&request, spec, NULL), 0);

    struct totals totals = totals_of(&request);

    bundle_list_clear(&request);
    return totals;
}

static void totals_round_each_bundle_up(void **state)
{
    struct totals mixed =
        totals_of_spec("role=head+2:cpu=4:gpu=1+8:cpu=0.5:gpu=0.25:mem=2G+gpu=2", STRATEGY_PACK);

    assert_int_equal(mixed.cpus, 8 + 8 + 1);
    assert_int_equal(mixed.gpus, 2 + 8 + 2);
    assert_int_equal(mixed.mem_per_cpu, 2048);
    assert_int_equal(totals_of_spec("3:cpu=2", STRATEGY_PACK).mem_per_cpu, 0);
    assert_int_equal(totals_of_spec("cpu=1:mem=10+cpu=2:mem=1", STRATEGY_PACK).mem_per_cpu, 4);
    assert_int_equal(totals_of_spec("9:gpu=0.25", STRATEGY_STRICT_PACK).gpus, 3);
}

static void a_request_comes_back_from_its_hint(void **state)
{
    struct bundle_list sent = {.strategy = STRATEGY_STRICT_SPREAD};
    struct bundle_list received = {0};
    struct text entry = {0};
    struct hints hints;

    assert_int_equal(bundle_list_parse(&sent, "2:role=a:cpu=0.5:seat=1+gpu=2:mem=1.5G", NULL), 0);

    char *hint = totals_hint(&sent);

    text_add(&entry, HINT_BUNDLES "=%s", hint);

    char *entries[] = {"OTHER=1", "MESH_TTL_X=1", entry.data, "MESH_TTL=90s", NULL};

    assert_int_equal(hints_read(&hints, entries, 5, NULL), 0);
    assert_int_equal(hints.ttl, 90 * SECOND);
    assert_null(hints.avoid);
    assert_int_equal(hints_bundles(&hints, &received, NULL), 0);
    assert_true(bundle_list_equal(&sent, &received));
    bundle_list_clear(&sent);
    bundle_list_clear(&received);
    text_clear(&entry);
    free(hint);
}

static void an_oversized_request_has_no_hint_and_is_refused_as_one(void **state)
{
    struct bundle_list request = {0};
    struct text entry = {0};
    struct error error;
    struct hints hints;

    text_add(&entry, HINT_BUNDLES "=pack cpu=1");
    for (int i = 2; entry.length < 2 * HINT_MAX; i++)
        text_add(&entry, "+cpu=%d", i);
    assert_int_equal(bundle_list_parse(&request, strchr(entry.data, ' ') + 1, NULL), 0);
    assert_null(totals_hint(&request));
    assert_int_equal(hints_read(&hints, &entry.data, 1, &error), -1);
    assert_string_equal(error.text, "MESH_BUNDLES is too long: the limit is 16384 bytes");
    bundle_list_clear(&request);
    text_clear(&entry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_lists_expand_as_in_slurm),
        cmocka_unit_test(a_bad_or_huge_host_list_is_refused_and_names_nothing),
        cmocka_unit_test(a_mark_counts_only_whole_and_at_the_end),
        cmocka_unit_test(totals_round_each_bundle_up),
        cmocka_unit_test(a_request_comes_back_from_its_hint),
        cmocka_unit_test(an_oversized_request_has_no_hint_and_is_refused_as_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
