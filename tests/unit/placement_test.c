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

#include "common/pool/offers_json.h"
#include "common/pool/placement.h"
#include "common/pool/request_json.h"
#include "common/wire/field.h"

#define NODES_MAX 4
#define DEVICES_MAX 3
#define RANDOM_CASES 6000

struct trial {
    struct request request;
    struct offers offers;
    struct placement placement;
    struct error why;
};

static void trial_clear(struct trial *trial)
{
    request_clear(&trial->request);
    offers_clear(&trial->offers);
    placement_clear(&trial->placement);
}

static enum fit place(struct trial *trial, int64_t budget)
{
    return placement_find(&trial->request, &trial->offers, budget, &trial->placement, &trial->why);
}

/* `nodes` is a SPEC too, with a bundle for each node. */
static struct trial trial_of(const char *bundles, const char *strategy, const char *nodes)
{
    struct trial trial = {0};
    struct request sizes = {0};

    assert_int_equal(request_load(&trial.request, bundles, strategy, NULL), 0);
    assert_int_equal(request_parse(&sizes, nodes, NULL), 0);
    trial.offers.resources = sizes.resources;
    for (uint32_t n = 0; n < sizes.bundle_count; n++) {
        char name[16];

        snprintf(name, sizeof(name), "n%u", n + 1);

        struct offer *offer = offers_add(&trial.offers, name, NULL);

        memcpy(offer->amounts, request_group(&sizes, n)->amounts, sizeof(offer->amounts));
        offer_set_gpus(offer, offer->amounts[RESOURCE_GPU]);
    }
    request_clear(&sizes);
    return trial;
}

/* Takes a bundle out of an offer, in the plainest way. Returns whether it was there to take. */
static bool take(const struct trial *trial, uint32_t bundle, struct offer *offer, uint64_t gpus)
{
    const struct group *group = request_group(&trial->request, bundle);
    int64_t piece = MIN(group->amounts[RESOURCE_GPU], AMOUNT_ONE);
    int64_t part = group->amounts[RESOURCE_CPU] % AMOUNT_ONE;
    bool there =
        !offer->closed && __builtin_popcountll(gpus) * piece == group->amounts[RESOURCE_GPU];

    for (int r = 0; r < resources_count(&trial->request.resources); r++) {
        int own =
            resources_find(&trial->offers.resources, resources_name(&trial->request.resources, r));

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

static int64_t checked_cost(const struct trial *trial)
{
    uint32_t *loads = calloc(trial->offers.count, sizeof(*loads));
    const struct spot *spots = trial->placement.spots;
    struct offers left = {0};

    assert_int_equal(offers_copy(&left, &trial->offers), 0);
    for (uint32_t b = trial->request.empty_head; b < trial->request.bundle_count; b++) {
        assert_true(take(trial, b, &left.nodes[spots[b].node], spots[b].gpus));
        loads[spots[b].node]++;
    }
    if (spots && trial->request.empty_head)
        assert_int_equal(spots[0].node, spots[1].node);

    int64_t cost = cost_of(trial->request.strategy, loads, left.count);

    assert_int_equal(cost_of(STRATEGY_PACK, loads, left.count), trial->placement.nodes_used);
    assert_true(cost != INT64_MAX);
    offers_clear(&left);
    free(loads);
    return cost;
}

/* The naive twin: every node and every set of devices, for every bundle. */
// NOLINTNEXTLINE(misc-no-recursion)
static int64_t least_cost(struct trial *trial, uint32_t bundle, uint32_t *loads)
{
    int64_t least = INT64_MAX;

    if (bundle == trial->request.bundle_count)
        return cost_of(trial->request.strategy, loads, trial->offers.count);

    int64_t wanted = request_group(&trial->request, bundle)->amounts[RESOURCE_GPU];

    for (uint32_t n = 0; n < trial->offers.count; n++) {
        struct offer *offer = &trial->offers.nodes[n];
        struct offer before = *offer;

        loads[n]++;
        for (uint64_t gpus = wanted > 0; gpus < (wanted ? 1U << offer->gpu_count : 1); gpus++) {
            int64_t cost =
                take(trial, bundle, offer, gpus) ? least_cost(trial, bundle + 1, loads) : INT64_MAX;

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

static struct trial random_trial(void)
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

    struct trial trial = trial_of(text_string(&bundles), strategy_name(draw(3) ? draw(2) : draw(4)),
                                  text_string(&nodes));
    struct offer *worn = &trial.offers.nodes[draw(trial.offers.count)];

    worn->cpu_scraps = draw(4) ? 0 : draw(3) * AMOUNT_ONE;
    worn->closed = draw(16) == 0;
    if (worn->gpu_count > 0 && draw(2)) {
        worn->gpus[0] = AMOUNT_ONE / 2;
        worn->amounts[RESOURCE_GPU] -= AMOUNT_ONE / 2;
    }
    text_clear(&bundles);
    text_clear(&nodes);
    return trial;
}

static void it_agrees_with_trying_everything(void **state)
{
    const char *is_long = getenv("SANDBOX_LONG");
    int cases = is_long && *is_long ? 50 * RANDOM_CASES : RANDOM_CASES;
    int placed = 0;

    for (int i = 0; i < cases; i++) {
        struct trial trial = random_trial();
        int64_t least = least_cost(&trial, 0, (uint32_t[NODES_MAX]){0});

        /* However small the budget, an answer may be missing but never wrong. */
        assert_int_not_equal(place(&trial, draw(600)), least == INT64_MAX ? FIT_YES : FIT_NO);
        if (trial.placement.spots && (checked_cost(&trial) != least))
            assert_false(trial.placement.best);
        assert_int_equal(place(&trial, PLACEMENT_STEPS), least == INT64_MAX ? FIT_NO : FIT_YES);
        if (least == INT64_MAX) {
            assert_non_null(strstr(trial.why.text, " short: "));
        } else {
            assert_int_equal(checked_cost(&trial), least);
            assert_true(trial.placement.best);
            placed++;
        }
        trial_clear(&trial);
    }
    assert_in_range(placed, cases / 4, 3 * cases / 4);
}

static void check_case(const json_t *entry)
{
    const json_t *expect = json_object_get(entry, "expect");
    char *bundles = json_dumps(json_object_get(entry, "bundles"), 0);
    const char *outcome = "invalid";
    struct trial trial = {0};

    assert_int_equal(offers_from_json(&trial.offers, json_object_get(entry, "offers"), NULL), 0);
    if (request_load(&trial.request, bundles, field_text(entry, "strategy"), NULL) == 0)
        outcome =
            (const char *[]){"placed", "impossible", "unknown"}[place(&trial, PLACEMENT_STEPS)];
    if (!field_is(expect, "outcome", outcome))
        fail_msg("%s: %s", field_text(entry, "name"), outcome);
    if (trial.placement.spots)
        checked_cost(&trial);
    if (field_number(expect, "nodes_used"))
        assert_int_equal(trial.placement.nodes_used, field_number(expect, "nodes_used"));
    trial_clear(&trial);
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
        struct trial trial =
            trial_of(cases[i][0], cases[i][1], "cpu=10:mem=4G:gpu=2+cpu=10:mem=8G");

        assert_int_equal(place(&trial, PLACEMENT_STEPS), FIT_NO);
        if (!strstr(trial.why.text, cases[i][2]))
            fail_msg("%s: %s", cases[i][0], trial.why.text);
        trial_clear(&trial);
    }
}

static void small_bundles_keep_off_large_holes_and_gpus(void **state)
{
    struct trial trial = trial_of("cpu=2", "pack", "cpu=16+cpu=2:gpu=1+cpu=3+cpu=1");

    assert_int_equal(place(&trial, PLACEMENT_STEPS), FIT_YES);
    assert_int_equal(trial.placement.spots[0].node, 2);
    trial_clear(&trial);
}

static void bundle_0_is_on_the_first_node_that_can_trade_with_its_own(void **state)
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
        struct trial trial = trial_of(cases[i].bundles, "pack", cases[i].nodes);

        assert_int_equal(place(&trial, PLACEMENT_STEPS), FIT_YES);
        checked_cost(&trial);
        assert_int_equal(trial.placement.spots[0].node, cases[i].node);
        trial_clear(&trial);
    }
}

static void large_requests_are_placed_as_well_as_can_be(void **state)
{
    static const char bundles[] = "1000:cpu=8:gpu=1+4000:cpu=2:mem=8G:gpu=0.25+5000:cpu=4:mem=2G";
    static const char nodes[] = "500:cpu=64:mem=256G:gpu=8+500:cpu=32:mem=128G";
    struct trial packed = trial_of(bundles, "pack", nodes);
    struct trial spread = trial_of(bundles, "spread", nodes);

    assert_int_equal(place(&packed, PLACEMENT_STEPS), FIT_YES);
    assert_int_equal(checked_cost(&packed), 625);
    assert_int_equal(place(&spread, PLACEMENT_STEPS), FIT_YES);
    assert_int_equal(checked_cost(&spread), 12 - 1000 * BUNDLES_MAX);
    trial_clear(&packed);
    trial_clear(&spread);
}

static void a_hard_request_ends_with_its_budget_and_no_verdict(void **state)
{
    struct text bundles = {0};

    /* Sixty different amounts, with almost no room to spare. */
    for (int i = 0; i < 60; i++)
        text_add(&bundles, "%scpu=%d", i ? "+" : "", 2000 + 2 * i * i + i % 7);

    struct trial trial = trial_of(text_string(&bundles), "pack", "20:cpu=13070");

    assert_int_equal(place(&trial, 200000), FIT_UNKNOWN);
    assert_in_range(trial.placement.steps, 200000, 210000);
    assert_non_null(strstr(trial.why.text, "budget"));
    text_clear(&bundles);
    trial_clear(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cases_that_trap_greedy_placers_pass),
        cmocka_unit_test(it_agrees_with_trying_everything),
        cmocka_unit_test(a_refusal_names_what_is_short),
        cmocka_unit_test(small_bundles_keep_off_large_holes_and_gpus),
        cmocka_unit_test(bundle_0_is_on_the_first_node_that_can_trade_with_its_own),
        cmocka_unit_test(large_requests_are_placed_as_well_as_can_be),
        cmocka_unit_test(a_hard_request_ends_with_its_budget_and_no_verdict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
