/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sys/param.h>

#include "common/pool/lease_json.h"
#include "common/pool/lease_queue.h"
#include "common/pool/offers_json.h"
#include "common/record/append_log.h"

#define NODES 2
#define CPUS 4
#define GPUS 2

static struct lease_table *create(void)
{
    static const char text[] = "[{'node': 'n1', 'resources': {'cpu': 4, 'gpu': 2, 'seat': 1}},"
                               " {'node': 'n2', 'resources': {'cpu': 4, 'gpu': 2}}]";
    struct offers total = {0};

    assert_int_equal(offers_parse_json(&total, text, NULL), 0);

    struct lease_table *table = lease_table_create(&total);

    offers_clear(&total);
    return table;
}

static int set_up(void **state)
{
    *state = create();
    return 0;
}

static int tear_down(void **state)
{
    lease_table_destroy(*state);
    return 0;
}

static struct lease *ask(struct lease_table *table, const char *spec, int64_t ttl, int64_t now)
{
    static unsigned serial;
    struct bundle_list request = {0};
    char id[16];

    snprintf(id, sizeof(id), "%u", serial++);
    assert_int_equal(bundle_list_parse(&request, spec, NULL), 0);

    struct lease *lease = lease_table_request(table, id, &request, ttl, NULL, NULL);

    bundle_list_clear(&request);
    lease_table_schedule(table, now);
    return lease;
}

static void release(struct lease_table *table, struct lease *lease, int64_t now)
{
    lease_table_remove(table, lease, now);
    lease_table_schedule(table, now);
}

static int64_t on_offer(struct lease_table *table, int resource, int64_t now)
{
    struct offers offers = {0};
    int64_t sum = 0;

    assert_int_equal(lease_table_offers(table, now, &offers), 0);
    for (uint32_t n = 0; n < offers.count; n++)
        sum += offers.nodes[n].closed ? 0 : offers.nodes[n].amounts[resource];
    offers_clear(&offers);
    return sum / AMOUNT_ONE;
}

static void an_offer_is_the_total_less_the_unexpired_leases(void **state)
{
    struct lease *lease = ask(*state, "2:cpu=4", 10, 0);

    assert_int_equal(lease->state, LEASE_GRANTED);
    assert_int_equal(on_offer(*state, RESOURCE_CPU, 9), 0);
    assert_int_equal(on_offer(*state, RESOURCE_GPU, 9), 4);
    assert_int_equal(lease_table_next_expiry(*state), 10);
    assert_int_equal(on_offer(*state, RESOURCE_CPU, 10), 8);
    lease_table_schedule(*state, 50);
    assert_int_equal(lease->state, LEASE_GRANTED);
    lease_renew(lease, 10, 50);
    assert_int_equal(on_offer(*state, RESOURCE_CPU, 59), 0);
}

static void reclaim_takes_the_longest_expired_of_those_that_help(void **state)
{
    struct lease *no_help = ask(*state, "gpu=1", 1, 0);
    struct lease *later = ask(*state, "cpu=4", 20, 0);
    struct lease *longest = ask(*state, "cpu=4", 10, 0);
    struct lease *newcomer = ask(*state, "cpu=3", 10, 30);

    assert_int_equal(no_help->state, LEASE_GRANTED);
    assert_int_equal(later->state, LEASE_GRANTED);
    assert_int_equal(longest->state, LEASE_ENDING);
    assert_non_null(strstr(longest->why.text, "was reclaimed"));
    assert_int_equal(newcomer->state, LEASE_CLAIMING);

    /* The rest of an ending lease is used before another is reclaimed, once its ranks are gone. */
    struct lease *second = ask(*state, "cpu=1", 10, 31);

    assert_int_equal(second->state, LEASE_CLAIMING);
    assert_int_equal(later->state, LEASE_GRANTED);
    release(*state, longest, 35);
    assert_int_equal(second->state, LEASE_GRANTED);
    assert_int_equal(newcomer->expires, 45);
}

static void a_request_that_cannot_be_met_evicts_nobody(void **state)
{
    struct lease *expired = ask(*state, "cpu=4", 1, 0);
    struct lease *live = ask(*state, "cpu=4", 100, 0);

    assert_null(ask(*state, "3:cpu=4", 10, 5));

    struct lease *waiting = ask(*state, "2:cpu=4", 10, 5);

    assert_int_equal(expired->state, LEASE_GRANTED);
    assert_int_equal(waiting->state, LEASE_WAITING);
    assert_string_equal(waiting->why.text, "cpu is short: the bundles need 8, with 4 on offer");
    lease_table_schedule(*state, 100);
    assert_int_equal(expired->state, LEASE_ENDING);
    assert_int_equal(live->state, LEASE_ENDING);
}

static void small_requests_overtake_the_oldest_but_cannot_starve_it(void **state)
{
    struct lease *older = ask(*state, "cpu=1", NEVER, 0);
    struct lease *large = ask(*state, "2:cpu=4", NEVER, 0);
    struct lease *younger = ask(*state, "cpu=1", NEVER, 0);

    assert_int_equal(younger->state, LEASE_GRANTED);
    release(*state, older, 1);

    struct lease *blocked = ask(*state, "cpu=1", NEVER, 1);

    assert_int_equal(blocked->state, LEASE_WAITING);
    assert_non_null(strstr(blocked->why.text, "room is kept for the older lease"));
    assert_int_equal(ask(*state, "gpu=1", NEVER, 1)->state, LEASE_GRANTED);
    release(*state, younger, 2);
    assert_int_equal(large->state, LEASE_GRANTED);
    release(*state, large, 3);
    assert_int_equal(blocked->state, LEASE_GRANTED);
}

static void a_lease_moves_off_a_node_without_losing_its_turn(void **state)
{
    struct lease *mover = ask(*state, "cpu=4", NEVER, 0);
    struct lease *other = ask(*state, "cpu=4", NEVER, 0);
    struct lease *younger = ask(*state, "2:cpu=4", NEVER, 0);

    assert_int_equal(lease_table_exclude(*state, mover, (bool[]){true, true}, NULL), -1);
    assert_int_equal(mover->state, LEASE_GRANTED);
    assert_int_equal(lease_table_exclude(*state, mover, (bool[]){true, false}, NULL), 0);
    release(*state, other, 1);
    assert_int_equal(mover->allocs[0].location.node, 1);
    assert_int_equal(younger->state, LEASE_WAITING);
}

static void a_lease_that_moves_to_a_free_node_is_granted_at_once(void **state)
{
    struct lease *mover = ask(*state, "cpu=4:gpu=1", NEVER, 0);
    uint32_t from = mover->allocs[0].location.node;

    assert_int_equal(lease_table_exclude(*state, mover, (bool[]){from == 0, from == 1}, NULL), 0);
    lease_table_schedule(*state, 1);
    assert_int_equal(mover->state, LEASE_GRANTED);
    assert_int_not_equal(mover->allocs[0].location.node, from);
}

static void nodes_are_busy_until_their_leases_expire_or_go(void **state)
{
    struct lease *lease = ask(*state, "seat=1", 10, 5);
    int64_t until[NODES];

    lease_table_busy_until(*state, until);
    assert_memory_equal(until, ((int64_t[]){15, 0}), sizeof(until));

    struct lease *waiting = ask(*state, "seat=1", 10, 6);

    lease_table_busy_until(*state, until);
    assert_int_equal(until[1], NEVER);
    release(*state, waiting, 7);
    release(*state, lease, 8);
    lease_table_busy_until(*state, until);
    assert_memory_equal(until, ((int64_t[]){8, 0}), sizeof(until));
}

static void a_closed_node_or_a_stopped_pool_grants_nothing(void **state)
{
    struct lease *holder = ask(*state, "seat=1", 10, 0);
    struct lease *waiting = ask(*state, "seat=1", 10, 0);
    struct lease *elsewhere = ask(*state, "cpu=4:gpu=1+cpu=4:gpu=1", NEVER, 0);

    lease_table_close_node(*state, 0, "n1 is gone");
    assert_int_equal(holder->state, LEASE_ENDING);
    assert_int_equal(waiting->state, LEASE_ENDING);
    assert_int_equal(elsewhere->state, LEASE_GRANTED);
    lease_table_stop(*state, "the job ends");
    assert_int_equal(elsewhere->state, LEASE_ENDING);
    assert_int_equal(on_offer(*state, RESOURCE_GPU, 0), 0);
    assert_null(ask(*state, "gpu=1", 10, 0));
}

static void a_stored_pool_of_version_1_is_read(void **state)
{
    char path[4096];

    snprintf(path, sizeof(path), "%s/samples/pool-1.json", getenv("TESTS_DIR"));

    json_t *document = json_load_file(path, 0, NULL);
    json_t *saved = json_array_get(json_object_get(document, "leases"), 0);
    struct lease *lease = lease_load(*state, saved, NULL);

    assert_non_null(lease);
    assert_int_equal(on_offer(*state, RESOURCE_CPU, 0), 5);

    json_t *again = lease_save(*state, lease);

    assert_true(json_equal(again, saved));
    json_array_set_new(json_array_get(json_object_get(saved, "seats"), 0), 2, json_integer(CPUS));
    assert_null(lease_load(*state, saved, NULL));
    json_decref(again);
    json_decref(document);
}

/* The sample has a renewal, a mesh that leaves its lease, leases that end, and a torn last line. */
static void a_log_of_version_1_merges_into_the_stored_pool(void **state)
{
    struct record samples;
    char path[4096];

    snprintf(samples.folder.text, sizeof(samples.folder.text), "%s/samples", getenv("TESTS_DIR"));
    snprintf(path, sizeof(path), "%s/samples/pool-1.json", getenv("TESTS_DIR"));

    json_t *entries = append_log_read(&samples, "pool-1");
    json_t *expected = json_load_file(path, 0, NULL);
    json_t *sum = lease_log_merge(entries);

    assert_int_equal(json_array_size(entries), 5);
    assert_int_equal(json_object_del(expected, "version"), 0);
    assert_true(json_equal(sum, expected));
    json_decref(sum);
    json_decref(expected);
    json_decref(entries);
}

/* Sums the CPUs and GPUs of the granted leases, independently of the pool's own counts. */
static void assert_nothing_is_held_twice(const struct lease_table *table)
{
    int64_t cpus[NODES][CPUS] = {{0}};
    int64_t gpus[NODES][GPUS] = {{0}};

    for (const struct lease *lease = lease_table_leases(table); lease; lease = lease->next) {
        for (uint32_t b = 0; lease->state == LEASE_GRANTED && b < lease->request.bundle_count;
             b++) {
            const int64_t *amounts = bundle_list_group(&lease->request, b)->amounts;
            const struct bundle_alloc *alloc = &lease->allocs[b];
            int64_t whole = 0;
            int64_t sum = 0;

            for (const struct cpu_share *s = alloc->shares;
                 s && s < alloc->shares + alloc->share_count; s++) {
                assert_true((cpus[alloc->location.node][s->cpu] += s->amount) <= AMOUNT_ONE);
                whole += s->amount == AMOUNT_ONE;
                sum += s->amount;
            }
            assert_int_equal(sum, amounts[RESOURCE_CPU]);
            assert_int_equal(whole, amounts[RESOURCE_CPU] / AMOUNT_ONE);
            for (int d = 0; d < GPUS; d++) {
                gpus[alloc->location.node][d] += (int64_t)(alloc->location.gpus >> d & 1) *
                                                 MIN(amounts[RESOURCE_GPU], AMOUNT_ONE);
                assert_true(gpus[alloc->location.node][d] <= AMOUNT_ONE);
            }
        }
    }
}

static void under_random_load_no_lease_starves_or_overlaps(void **state)
{
    static const char *const specs[] = {
        "cpu=1",       "cpu=0.3",      "cpu=1.6:gpu=0.5", "3:cpu=0.7",     "gpu=0.3",
        "cpu=2+gpu=2", "seat=1:cpu=1", "cpu=1",           "2:cpu=4:gpu=2",
    };
    unsigned seed = 1;
    int served = 0;

    for (int64_t now = 0; now < 20000; now++) {
        struct lease *lease = lease_table_leases(*state);
        int count = 0;

        /* A granted lease is released by chance, or is forgotten and expires. */
        for (struct lease *next; lease; lease = next, count++) {
            next = lease->next;
            if (lease->state == LEASE_WAITING)
                assert_true(now - (intptr_t)lease->data < 400);
            else if (lease->state != LEASE_CLAIMING && rand_r(&seed) % 8 == 0)
                lease_table_remove(*state, lease, now);
        }
        if (count < 12) {
            lease = ask(*state, specs[rand_r(&seed) % 9], 1 + rand_r(&seed) % 30, now);
            lease->data = (void *)(intptr_t)now; // NOLINT(performance-no-int-to-ptr)
            served++;
        }
        lease_table_schedule(*state, now);
        assert_nothing_is_held_twice(*state);
    }
    while (lease_table_leases(*state))
        lease_table_remove(*state, lease_table_leases(*state), 0);
    assert_true(served > 5000);
    assert_int_equal(on_offer(*state, RESOURCE_CPU, 0), NODES * CPUS);
    assert_int_equal(on_offer(*state, RESOURCE_GPU, 0), NODES * GPUS);
}

static void a_paused_pool_grants_and_offers_nothing(void **state)
{
    lease_table_pause(*state, "a step is unknown");

    struct lease *lease = ask(*state, "gpu=1", 10, 0);

    assert_int_equal(lease->state, LEASE_WAITING);
    assert_string_equal(lease->why.text, "a step is unknown");
    assert_int_equal(on_offer(*state, RESOURCE_GPU, 0), 0);
    lease_table_pause(*state, NULL);
    lease_table_schedule(*state, 1);
    assert_int_equal(lease->state, LEASE_GRANTED);
}

static void act_randomly(struct lease_table *table, unsigned seed, int64_t now)
{
    static const char *const specs[] = {"cpu=1", "cpu=0.3", "gpu=1", "2:cpu=3", "2:cpu=4:gpu=2"};
    struct bundle_list request = {0};
    char id[24];
    int count = 0;

    for (struct lease *lease = lease_table_leases(table), *next; lease; lease = next, count++) {
        int chance = rand_r(&seed) % 60;

        next = lease->next;
        if (chance == 0 || (lease->state == LEASE_ENDING && chance < 20))
            lease_table_remove(table, lease, now);
        else if (chance == 1)
            lease_end(lease, "it was released");
        else if (chance == 2)
            lease_table_exclude(table, lease, (bool[]){now % 3 == 0, now % 3 == 1}, NULL);
        else if (chance < 6 && lease->state == LEASE_GRANTED)
            lease_renew(lease, 1 + rand_r(&seed) % 90, now);
    }
    snprintf(id, sizeof(id), "%d", (int)now);
    bundle_list_parse(&request, specs[rand_r(&seed) % 5], NULL);
    if (count < 12)
        lease_table_request(table, id, &request, 1 + rand_r(&seed) % 90, NULL, NULL);
    bundle_list_clear(&request);
}

/* The twin recomputes its reservation each time, and finds changes by comparing all leases. */
static void the_queue_s_caches_change_no_decision(void **state)
{
    struct lease_table *twin = create();
    json_t *stored = json_object();

    for (int64_t now = 0; now < 6000; now++) {
        act_randomly(*state, (unsigned)now * 7919, now);
        act_randomly(twin, (unsigned)now * 7919, now);
        if (lease_table_leases(twin)) {
            lease_queue_retry(lease_table_leases(twin)->queue, NULL);
            lease_queue_retry(lease_table_leases(*state)->queue,
                              &(struct lease){.serial = UINT64_MAX});
        }
        lease_table_schedule(*state, now);
        lease_table_schedule(twin, now);
        assert_nothing_is_held_twice(*state);
        for (struct lease *lease; (lease = lease_table_next_changed(*state));)
            json_object_set_new(stored, lease->id,
                                lease->allocs ? lease_save(*state, lease) : json_null());

        const struct lease *pending = lease_table_pending(*state);

        for (const struct lease *other = lease_table_leases(twin); other; other = other->next) {
            const struct lease *lease = lease_table_find(*state, other->id);
            json_t *saved = other->allocs ? lease_save(twin, other) : NULL;

            assert_int_equal(lease->state, other->state);
            assert_true(!saved || json_equal(saved, json_object_get(stored, other->id)));
            json_decref(saved);
            if (lease->state != LEASE_GRANTED) {
                assert_ptr_equal(pending, lease);
                pending = lease->next_pending;
            }
        }
        assert_null(pending);
    }
    json_decref(stored);
    lease_table_destroy(twin);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_offer_is_the_total_less_the_unexpired_leases),
        TEST(reclaim_takes_the_longest_expired_of_those_that_help),
        TEST(a_request_that_cannot_be_met_evicts_nobody),
        TEST(small_requests_overtake_the_oldest_but_cannot_starve_it),
        TEST(a_lease_moves_off_a_node_without_losing_its_turn),
        TEST(a_lease_that_moves_to_a_free_node_is_granted_at_once),
        TEST(nodes_are_busy_until_their_leases_expire_or_go),
        TEST(a_closed_node_or_a_stopped_pool_grants_nothing),
        TEST(a_stored_pool_of_version_1_is_read),
        TEST(a_log_of_version_1_merges_into_the_stored_pool),
        TEST(under_random_load_no_lease_starves_or_overlaps),
        TEST(a_paused_pool_grants_and_offers_nothing),
        TEST(the_queue_s_caches_change_no_decision),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
