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

#include "common/pool/bundle_json.h"
#include "common/pool/offers_json.h"
#include "common/pool/placement.h"
#include "common/wire/field.h"

#define NODES_MAX 4
#define DEVICES_MAX 3
#define RANDOM_CASES 6000

struct instance {
    struct bundle_list request;
    struct offers offers;
    struct placement placement;
    struct error why;
};

static void instance_clear(struct instance *instance)
{
    bundle_list_clear(&instance->request);
    offers_clear(&instance->offers);
    placement_clear(&instance->placement);
}

static enum fit place(struct instance *instance, int64_t budget)
{
    return placement_find(&instance->request, &instance->offers, budget, &instance->placement,
                          &instance->why);
}

/* `nodes` is a SPEC too, with a bundle for each node. */
static struct instance instance_of(const char *bundles, const char *strategy, const char *nodes)
{
    struct instance instance = {0};
    struct bundle_list sizes = {0};

    assert_int_equal(bundle_list_load(&instance.request, bundles, strategy, NULL), 0);
    assert_int_equal(bundle_list_parse(&sizes, nodes, NULL), 0);
    instance.offers.resources = sizes.resources;
    for (uint32_t n = 0; n < sizes.bundle_count; n++) {
        char name[16];

        snprintf(name, sizeof(name), "n%u", n + 1);

        struct offer *offer = offers_add(&instance.offers, name, NULL);

        memcpy(offer->amounts, bundle_list_group(&sizes, n)->amounts, sizeof(offer->amounts));
        offer_set_gpus(offer, offer->amounts[RESOURCE_GPU]);
    }
    bundle_list_clear(&sizes);
    return instance;
}

/* Subtracts a bundle from an offer, naively. Returns whether it fitted. */
static bool take(const struct instance *instance, uint32_t bundle, struct offer *offer,
                 uint64_t gpus)
{
    const struct bundle_group *group = bundle_list_group(&instance->request, bundle);
    int64_t piece = MIN(group->amounts[RESOURCE_GPU], AMOUNT_ONE);
    int64_t part = group->amounts[RESOURCE_CPU] % AMOUNT_ONE;
    bool there =
        !offer->closed && __builtin_popcountll(gpus) * piece == group->amounts[RESOURCE_GPU];

    for (int r = 0; r < resources_count(&instance->request.resources); r++) {
        int own = resources_find(&instance->offers.resources,
                                 resources_name(&instance->request.resources, r));

        there &= own >= 0 && (offer->amounts[own] -= group->amounts[r]) >= 0;
    }
    offer->cpu_scraps -= part;
    there &= offer->amounts[RESOURCE_CPU] >= offer->cpu_scraps;
    for (uint32_t d = 0; gpus >> d; d++) {
        if (gpus >> d & 1) {
            there &= d < offer->gpu_count && offer->gpus[d] >= piece && piece > 0;
            offer->gpus[d] -= (uint16_t)piece;
        }
    }
    return there;
}

/* Less is better. */
static int64_t cost_of(enum strategy strategy, const uint32_t *loads, uint32_t nodes)
{
    int64_t used = 0;
    int64_t peak = 0;

    for (uint32_t n = 0; n < nodes; n++) {
        used += loads[n] > 0;
        peak = MAX(peak, loads[n]);
    }
    if ((strategy == STRATEGY_STRICT_PACK && used > 1) ||
        (strategy == STRATEGY_STRICT_SPREAD && peak > 1))
        return INT64_MAX;
    return strategy == STRATEGY_SPREAD ? peak - used * BUNDLES_MAX : used;
}

static int64_t checked_cost(const struct instance *instance)
{
    uint32_t *loads = calloc(instance->offers.count, sizeof(*loads));
    const struct location *locations = instance->placement.locations;
    struct offers left = {0};

    assert_int_equal(offers_copy(&left, &instance->offers), 0);
    for (uint32_t b = instance->request.empty_head; b < instance->request.bundle_count; b++) {
        assert_true(take(instance, b, &left.nodes[locations[b].node], locations[b].gpus));
        loads[locations[b].node]++;
    }
    if (locations && instance->request.empty_head)
        assert_int_equal(locations[0].node, locations[1].node);

    int64_t cost = cost_of(instance->request.strategy, loads, left.count);

    assert_int_equal(cost_of(STRATEGY_PACK, loads, left.count), instance->placement.nodes_used);
    assert_true(cost != INT64_MAX);
    offers_clear(&left);
    free(loads);
    return cost;
}

/* The brute-force reference: tries every node and every set of devices, for every bundle. */
// NOLINTNEXTLINE(misc-no-recursion)
static int64_t least_cost(struct instance *instance, uint32_t bundle, uint32_t *loads)
{
    int64_t least = INT64_MAX;

    if (bundle == instance->request.bundle_count)
        return cost_of(instance->request.strategy, loads, instance->offers.count);

    int64_t wanted = bundle_list_group(&instance->request, bundle)->amounts[RESOURCE_GPU];

    for (uint32_t n = 0; n < instance->offers.count; n++) {
        struct offer *offer = &instance->offers.nodes[n];
        struct offer before = *offer;

        loads[n]++;
        for (uint64_t gpus = wanted > 0; gpus < (wanted ? 1U << offer->gpu_count : 1); gpus++) {
            int64_t cost = take(instance, bundle, offer, gpus)
                               ? least_cost(instance, bundle + 1, loads)
                               : INT64_MAX;

            least = MIN(least, cost);
            *offer = before;
        }
        loads[n]--;
    }
    return least;
}

static uint32_t draw(uint32_t below)
{
    static uint64_t seed = 5;

    seed = seed * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (uint32_t)(seed >> 33) % below;
}

static struct instance random_instance(void)
{
    static const char *const gpus[] = {"0", "0", "0", "0", "1", "2", ".2", ".3", ".4", ".5", ".7"};
    struct text bundles = {0};
    struct text nodes = {0};
    bool with_gpus = draw(2);

    for (uint32_t left = 2 + draw(with_gpus ? 5 : 6), count; left > 0; left -= count) {
        count = draw(3) ? 1 : 1 + draw(left);
        text_add(&bundles, "%s%u:cpu=%u.%u:mem=%u:gpu=%s", bundles.length ? "+" : "", count,
                 1 + draw(4), draw(4) ? 0 : draw(10), draw(5), gpus[with_gpus ? draw(11) : 0]);
    }
    for (uint32_t left = 1 + draw(NODES_MAX), count; left > 0; left -= count) {
        count = 1 + draw(left) * draw(2);
        text_add(&nodes, "%s%u:cpu=%u:mem=%u:gpu=%u", nodes.length ? "+" : "", count, 3 + draw(9),
                 2 + draw(9), draw(DEVICES_MAX + 1));
    }

    struct instance instance = instance_of(
        text_string(&bundles), strategy_name(draw(3) ? draw(2) : draw(4)), text_string(&nodes));
    struct offer *worn = &instance.offers.nodes[draw(instance.offers.count)];

    worn->cpu_scraps = draw(4) ? 0 : draw(3) * AMOUNT_ONE;
    worn->closed = draw(16) == 0;
    if (worn->gpu_count > 0 && draw(2)) {
        worn->gpus[0] = AMOUNT_ONE / 2;
        worn->amounts[RESOURCE_GPU] -= AMOUNT_ONE / 2;
    }
    text_clear(&bundles);
    text_clear(&nodes);
    return instance;
}

static void placement_agrees_with_brute_force(void **state)
{
    const char *is_long = getenv("SANDBOX_LONG");
    int cases = is_long && *is_long ? 50 * RANDOM_CASES : RANDOM_CASES;
    int placed = 0;

    for (int i = 0; i < cases; i++) {
        struct instance instance = random_instance();
        int64_t least = least_cost(&instance, 0, (uint32_t[NODES_MAX]){0});

        /* However small the budget, an answer may be missing but never wrong. */
        assert_int_not_equal(place(&instance, draw(600)), least == INT64_MAX ? FIT_YES : FIT_NO);
        if (instance.placement.locations && (checked_cost(&instance) != least))
            assert_false(instance.placement.best);
        assert_int_equal(place(&instance, PLACEMENT_STEPS), least == INT64_MAX ? FIT_NO : FIT_YES);
        if (least == INT64_MAX) {
            assert_non_null(strstr(instance.why.text, " short: "));
        } else {
            assert_int_equal(checked_cost(&instance), least);
            assert_true(instance.placement.best);
            placed++;
        }
        instance_clear(&instance);
    }
    assert_in_range(placed, cases / 4, 3 * cases / 4);
}

static void check_case(const json_t *entry)
{
    const json_t *expect = json_object_get(entry, "expect");
    char *bundles = json_dumps(json_object_get(entry, "bundles"), 0);
    const char *outcome = "invalid";
    struct instance instance = {0};

    assert_int_equal(offers_from_json(&instance.offers, json_object_get(entry, "offers"), NULL), 0);
    if (bundle_list_load(&instance.request, bundles, field_text(entry, "strategy"), NULL) == 0)
        outcome =
            (const char *[]){"placed", "impossible", "unknown"}[place(&instance, PLACEMENT_STEPS)];
    if (!field_is(expect, "outcome", outcome))
        fail_msg("%s: %s", field_text(entry, "name"), outcome);
    if (instance.placement.locations)
        checked_cost(&instance);
    if (field_number(expect, "nodes_used"))
        assert_int_equal(instance.placement.nodes_used, field_number(expect, "nodes_used"));
    instance_clear(&instance);
    free(bundles);
}

static void the_cases_that_trap_greedy_placers_pass(void **state)
{
    char path[4096];

    snprintf(path, sizeof(path), "%s/unit/placement.json", getenv("TESTS_DIR"));

    json_t *cases = json_load_file(path, 0, NULL);

    assert_int_equal(json_array_size(cases), 36);
    for (size_t i = 0; i < json_array_size(cases); i++)
        check_case(json_array_get(cases, i));
    json_decref(cases);
}

static void a_refusal_names_what_is_short(void **state)
{
    static const char *const cases[][3] = {
        {"3:cpu=7", "pack", "cpu is short: the bundles need 21, with 20 on offer"},
        {"cpu=1+seat=1", "pack",
         "seat is short: there is no such resource; besides cpu, mem and gpu, a job has only those "
         "of its --mesh-resources"},
        {"cpu=1+mem=9G", "pack", "mem is short: bundle 1 needs 9G, and no node has over 8G"},
        {"3:cpu=6", "spread", "cpu is short: 3 bundles need cpu=6, and there is room for 2"},
        {"3:gpu=0.6", "pack", "gpu is short: 3 bundles need gpu=0.6, and there is room for 2"},
        {"gpu=1:mem=5G", "pack", "is short: no node has all of mem=5G:gpu=1 for bundle 0"},
        {"2:cpu=6", "strict-pack", "cpu is short: strict-pack needs 12 on one node"},
        {"3:cpu=1", "strict-spread", "nodes are short: strict-spread needs 3, with 2 on offer"},
        {"2:gpu=1", "strict-spread", "gpu is short: 2 bundles need gpu=1 on a node each"},
        {"2:cpu=7+cpu=4", "pack", "cpu is short: the bundles need 18 of the 20 on offer"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct instance instance =
            instance_of(cases[i][0], cases[i][1], "cpu=10:mem=4G:gpu=2+cpu=10:mem=8G");

        assert_int_equal(place(&instance, PLACEMENT_STEPS), FIT_NO);
        if (!strstr(instance.why.text, cases[i][2]))
            fail_msg("%s: %s", cases[i][0], instance.why.text);
        instance_clear(&instance);
    }
}

static void small_bundles_avoid_large_free_blocks_and_gpus(void **state)
{
    struct instance instance = instance_of("cpu=2", "pack", "cpu=16+cpu=2:gpu=1+cpu=3+cpu=1");

    assert_int_equal(place(&instance, PLACEMENT_STEPS), FIT_YES);
    assert_int_equal(instance.placement.locations[0].node, 2);
    instance_clear(&instance);
}

static void bundle_0_is_on_the_first_of_equal_nodes(void **state)
{
    static const struct {
        const char *bundles, *nodes;
        uint32_t node;
    } cases[] = {
        {"cpu=1+2:cpu=4", "3:cpu=4", 0},
        {"role=head+cpu=1+2:cpu=4", "cpu=4:mem=1G+2:cpu=4:gpu=1", 0},
        {"cpu=1:gpu=0.5+2:cpu=4:gpu=1", "3:cpu=4:gpu=1", 0},
        {"cpu=1:gpu=1+cpu=4", "cpu=4+cpu=4:gpu=1", 1},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct instance instance = instance_of(cases[i].bundles, "pack", cases[i].nodes);

        assert_int_equal(place(&instance, PLACEMENT_STEPS), FIT_YES);
        checked_cost(&instance);
        assert_int_equal(instance.placement.locations[0].node, cases[i].node);
        instance_clear(&instance);
    }
}

static void large_requests_are_placed_optimally(void **state)
{
    static const char bundles[] = "1000:cpu=8:gpu=1+4000:cpu=2:mem=8G:gpu=0.25+5000:cpu=4:mem=2G";
    static const char nodes[] = "500:cpu=64:mem=256G:gpu=8+500:cpu=32:mem=128G";
    struct instance packed = instance_of(bundles, "pack", nodes);
    struct instance spread = instance_of(bundles, "spread", nodes);

    assert_int_equal(place(&packed, PLACEMENT_STEPS), FIT_YES);
    assert_int_equal(checked_cost(&packed), 625);
    assert_int_equal(place(&spread, PLACEMENT_STEPS), FIT_YES);
    assert_int_equal(checked_cost(&spread), 12 - 1000 * BUNDLES_MAX);
    instance_clear(&packed);
    instance_clear(&spread);
}

static void a_hard_request_is_undecided_within_its_budget(void **state)
{
    struct text bundles = {0};

    /* Sixty different amounts, with almost no room to spare. */
    for (int i = 0; i < 60; i++)
        text_add(&bundles, "%scpu=%d", i ? "+" : "", 2000 + 2 * i * i + i % 7);

    struct instance instance = instance_of(text_string(&bundles), "pack", "20:cpu=13070");

    assert_int_equal(place(&instance, 200000), FIT_UNKNOWN);
    assert_in_range(instance.placement.steps, 200000, 210000);
    assert_non_null(strstr(instance.why.text, "budget"));
    text_clear(&bundles);
    instance_clear(&instance);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cases_that_trap_greedy_placers_pass),
        cmocka_unit_test(placement_agrees_with_brute_force),
        cmocka_unit_test(a_refusal_names_what_is_short),
        cmocka_unit_test(small_bundles_avoid_large_free_blocks_and_gpus),
        cmocka_unit_test(bundle_0_is_on_the_first_of_equal_nodes),
        cmocka_unit_test(large_requests_are_placed_optimally),
        cmocka_unit_test(a_hard_request_is_undecided_within_its_budget),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
