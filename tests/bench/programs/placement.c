/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Times placement on large requests, and counts how often it finds a placement that is known to
 * exist because the bundles were cut out of the nodes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "common/pool/placement.h"

#define RUNS 7
#define PLANTINGS 40

static unsigned seed = 1;

static int64_t cpu_time(void)
{
    return clock() * SECOND / CLOCKS_PER_SEC;
}

static void parse(struct bundle_list *request, const char *spec)
{
    struct error error;

    if (bundle_list_parse(request, spec, &error) < 0) {
        fprintf(stderr, "%s\n", error.text);
        exit(1);
    }
}

/* `nodes` is a SPEC too, with a bundle for each node. */
static struct offers offers_of(const char *nodes)
{
    struct bundle_list sizes = {0};
    struct offers offers = {0};

    parse(&sizes, nodes);
    for (uint32_t n = 0; n < sizes.bundle_count; n++) {
        char name[16];

        snprintf(name, sizeof(name), "n%u", n + 1);

        struct offer *offer = offers_add(&offers, name, NULL);

        memcpy(offer->amounts, bundle_list_group(&sizes, n)->amounts, sizeof(offer->amounts));
        offer_set_gpus(offer, offer->amounts[RESOURCE_GPU]);
    }
    bundle_list_clear(&sizes);
    return offers;
}

static int ascending(const void *a, const void *b)
{
    return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

static void time_one(const char *title, const char *spec, enum strategy strategy, const char *nodes)
{
    struct bundle_list request = {.strategy = strategy};
    struct offers offers = offers_of(nodes);
    struct placement placement = {0};
    int64_t times[RUNS];
    enum fit fit = FIT_NO;

    parse(&request, spec);
    for (int run = 0; run < RUNS; run++) {
        int64_t start = cpu_time();

        fit = placement_find(&request, &offers, PLACEMENT_STEPS, &placement, NULL);
        times[run] = cpu_time() - start;
    }
    qsort(times, RUNS, sizeof(*times), ascending);

    int64_t median = times[RUNS / 2];

    printf("  %-34s %-13s %7.2f ms %9lld steps  %s on %u nodes%s\n", title, strategy_name(strategy),
           (double)median / MILLISECOND, (long long)placement.steps,
           fit == FIT_YES ? "placed" : "NOT placed", placement.nodes_used,
           placement.best ? ", proved best" : "");
    placement_clear(&placement);
    offers_clear(&offers);
    bundle_list_clear(&request);
}

static void time_large_requests(void)
{
    static const char nodes[] = "500:cpu=64:mem=256G:gpu=8+500:cpu=32:mem=128G";
    static const char roles[] = "1000:cpu=8:gpu=1+4000:cpu=2:mem=8G:gpu=0.25+5000:cpu=4:mem=2G";
    struct text unlike = {0};

    for (int i = 0; i < 10000; i++)
        text_add(&unlike, "%scpu=%d:mem=%d", i ? "+" : "", 1 + rand_r(&seed) % 6,
                 1000 + rand_r(&seed) % 20000);
    puts("10,000 bundles on 1,000 nodes (CPU time, median of 7; target 100 ms)");
    for (enum strategy strategy = STRATEGY_PACK; strategy <= STRATEGY_SPREAD; strategy++) {
        time_one("all alike", "10000:cpu=4:mem=8G", strategy, nodes);
        time_one("three roles, with GPU fractions", roles, strategy, nodes);
        time_one("all different", text_string(&unlike), strategy, nodes);
    }
    time_one("1,000 bundles of two roles", "500:cpu=1+500:gpu=1", STRATEGY_STRICT_SPREAD, nodes);
    text_clear(&unlike);
}

/* Fills each node with bundles of a few random kinds until none fits or it is `percent` full. */
static void plant(struct text *spec, int nodes, int kinds, int percent)
{
    int cpus[16];
    int mems[16];
    int counts[16] = {0};

    for (int k = 0; k < kinds; k++) {
        cpus[k] = 1 + rand_r(&seed) % 24;
        mems[k] = 1 + rand_r(&seed) % 96;
    }
    for (int n = 0; n < nodes; n++) {
        int cpu = 64;
        int mem = 256;

        for (int try = 0; try < 50 && MIN(cpu * 4, mem) * 100 > 256 * (100 - percent); try++) {
            int k = rand_r(&seed) % kinds;

            if (cpus[k] <= cpu && mems[k] <= mem) {
                cpu -= cpus[k];
                mem -= mems[k];
                counts[k]++;
            }
        }
    }
    for (int k = 0; k < kinds; k++) {
        if (counts[k] > 0)
            text_add(spec, "%s%d:cpu=%d:mem=%dG", spec->length ? "+" : "", counts[k], cpus[k],
                     mems[k]);
    }
}

static void try_planted(int nodes, int kinds, int percent)
{
    int64_t slowest = 0;
    int found = 0;
    int best = 0;
    char sizes[64];

    snprintf(sizes, sizeof(sizes), "%d:cpu=64:mem=256G", nodes);

    struct offers offers = offers_of(sizes);

    for (int i = 0; i < PLANTINGS; i++) {
        struct placement placement = {0};
        struct bundle_list request = {0};
        struct text spec = {0};

        plant(&spec, nodes, kinds, percent);
        parse(&request, text_string(&spec));

        int64_t start = cpu_time();

        found += placement_find(&request, &offers, PLACEMENT_STEPS, &placement, NULL) == FIT_YES;
        start = cpu_time() - start;
        slowest = MAX(slowest, start);
        best += placement.best;
        placement_clear(&placement);
        bundle_list_clear(&request);
        text_clear(&spec);
    }
    printf(
        "  %4d nodes, %2d kinds, %3d%% full: %2d of %d found, %2d proved best, slowest %.1f ms\n",
        nodes, kinds, percent, found, PLANTINGS, best, (double)slowest / MILLISECOND);
    offers_clear(&offers);
}

int main(void)
{
    time_large_requests();
    puts("Tight requests that are known to fit, with pack");
    for (int nodes = 4; nodes <= 256; nodes *= 4) {
        try_planted(nodes, 4, 100);
        try_planted(nodes, 12, 80);
        try_planted(nodes, 12, 100);
    }
    return 0;
}
