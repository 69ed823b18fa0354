/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "common/bundles/cpumap.h"
#include "common/bundles/footprint.h"

/* Two sockets of two cores with two threads each, which the kernel numbers alternately. */
static const struct hardware_thread machine[] = {{0, 0, 0}, {1, 1, 1}, {0, 2, 2}, {1, 3, 3},
                                                 {0, 0, 4}, {1, 1, 5}, {0, 2, 6}, {1, 3, 7}};

static void expect_cpus(unsigned usable, const char *cores, uint32_t cpus, const char *expected)
{
    struct hardware_thread threads[8];
    struct cpumap map = {.threads = threads, .job_cpus = cpus};
    struct text found = {0};

    for (unsigned cpu = 0; cpu < 8; cpu++) {
        if (usable & 1U << cpu)
            threads[map.thread_count++] = machine[cpu];
    }
    rankset_parse(&map.job_cores, cores, NULL);
    cpumap_sort(&map);
    for (uint32_t i = 0; i < cpus; i++)
        text_add(&found, "%d", cpumap_find(&map, i));
    assert_string_equal(text_string(&found), expected);
    text_clear(&found);
    rankset_clear(&map.job_cores);
}

static void a_job_s_cpus_are_those_of_its_own_cores(void **state)
{
    expect_cpus(0xff, "1-2", 4, "2615");
    expect_cpus(0xff, "1,3", 2, "23");
    expect_cpus(0x66, "1-2", 4, "2615");
}

static void threads_that_slurm_counts_as_cores_are_all_used(void **state)
{
    expect_cpus(0xff, "0-7", 8, "02134657");
}

static void a_node_configured_with_too_many_cpus_shares_its_real_ones(void **state)
{
    expect_cpus(0x03, "8-11", 4, "0101");
}

static void add_nodes(struct offers *offers, uint32_t count, int64_t cpus, int64_t mem,
                      int64_t gpus)
{
    for (uint32_t i = 0; i < count; i++) {
        char name[16];

        snprintf(name, sizeof(name), "n%u", offers->count);

        struct offer *offer = offers_add(offers, name, NULL);

        offer->amounts[RESOURCE_CPU] = cpus * AMOUNT_ONE;
        offer->amounts[RESOURCE_MEM] = mem * AMOUNT_ONE;
        offer_set_gpus(offer, gpus * AMOUNT_ONE);
    }
}

static void nodes_of_different_sizes_offer_their_minimum(void **state)
{
    struct footprint_limits limits = {.max_nodes = 9, .mem_per_cpu = 100};
    struct bundle_list request = {0};
    struct offers cluster = {0};
    struct footprint footprint;

    add_nodes(&cluster, 1, 8, 4000, 1);
    add_nodes(&cluster, 1, 4, 4000, 2);
    bundle_list_parse(&request, "2:cpu=3:gpu=1:mem=1000+2:cpu=1", NULL);
    assert_true(footprint_find(&request, &cluster, &limits, &footprint));
    assert_int_equal(footprint.nodes, 2);
    assert_int_equal(footprint.cpus, 4);
    assert_int_equal(footprint.mem, 1100);
    assert_int_equal(footprint.gpus, 1);
    limits.spares = 1;
    assert_false(footprint_find(&request, &cluster, &limits, &footprint));
    bundle_list_clear(&request);
    offers_clear(&cluster);
}

static uint32_t random_below(uint32_t limit)
{
    static uint64_t seed = 1;

    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(seed >> 33) % limit;
}

static void random_request(struct bundle_list *request)
{
    static const char *const gpus[] = {"0", "0.25", "0.4", "0.7", "1", "2"};
    struct text spec = {0};

    for (uint32_t groups = 1 + random_below(3); groups > 0; groups--)
        text_add(&spec, "%u:cpu=%u.5:mem=%u:gpu=%s%s", 1 + random_below(4), random_below(4),
                 random_below(900), gpus[random_below(6)], groups > 1 ? "+" : "");
    assert_int_equal(bundle_list_parse(request, text_string(&spec), NULL), 0);
    request->strategy = (enum strategy)random_below(4);
    text_clear(&spec);
}

static void a_job_with_the_footprint_always_holds_the_bundles(void **state)
{
    int found = 0;

    for (int i = 0; i < 300; i++) {
        struct footprint_limits limits = {.max_nodes = 99};
        struct bundle_list request = {0};
        struct offers cluster = {0};
        struct offers job = {0};
        struct footprint footprint;
        struct error why;

        for (int kind = 0; kind < 3; kind++)
            add_nodes(&cluster, 1 + random_below(3), 2 + random_below(14), 4000, random_below(5));
        random_request(&request);
        if (footprint_find(&request, &cluster, &limits, &footprint)) {
            add_nodes(&job, footprint.nodes, footprint.cpus, footprint.mem, footprint.gpus);
            assert_int_equal(placement_find(&request, &job, PLACEMENT_STEPS, NULL, &why), FIT_YES);
            found++;
        }
        bundle_list_clear(&request);
        offers_clear(&cluster);
        offers_clear(&job);
    }
    assert_true(found > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_s_cpus_are_those_of_its_own_cores),
        cmocka_unit_test(threads_that_slurm_counts_as_cores_are_all_used),
        cmocka_unit_test(a_node_configured_with_too_many_cpus_shares_its_real_ones),
        cmocka_unit_test(nodes_of_different_sizes_offer_their_minimum),
        cmocka_unit_test(a_job_with_the_footprint_always_holds_the_bundles),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
