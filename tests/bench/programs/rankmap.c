/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Benchmarks the rank map at a million ranks, against CRoaring with a bitmap for each status. */
#include <stdio.h>
#include <stdlib.h>

#include "common/os/clock.h"
#include "common/status/rankmap.h"

#if __has_include(<roaring/roaring.h>)
#include <roaring/roaring.h>
#define HAVE_ROARING
#endif

#define RANKS (1U << 20)
#define UPDATES (4U << 20)
#define MESSAGES 100000
#define REPORTS 20000
#define ROUNDS 3

static struct update {
    uint32_t rank;
    uint8_t status;
    uint8_t old;
} updates[UPDATES];

static void draw_updates(void)
{
    static uint8_t statuses[RANKS];
    unsigned seed = 1;

    for (struct update *update = updates; update < updates + UPDATES; update++) {
        update->rank = (uint32_t)rand_r(&seed) % RANKS;
        update->status = (uint8_t)(rand_r(&seed) % STATUS_COUNT);
        update->old = statuses[update->rank];
        statuses[update->rank] = update->status;
    }
}

static void set(struct rankmap *map, uint32_t first, uint32_t last, struct rankvalue value)
{
    if (rankmap_set(map, first, last, &value, NULL) < 0)
        abort();
}

static double nanoseconds_each(int64_t start, unsigned count)
{
    return (double)(clock_steady() - start) * 1000 / count;
}

static void time_updates(struct rankmap *map)
{
    int64_t start = clock_steady();

    for (const struct update *at = updates; at < updates + UPDATES; at++)
        set(map, at->rank, at->rank, (struct rankvalue){.status = at->status});
    printf("random update: rank map %.0f ns", nanoseconds_each(start, UPDATES));
}

#ifdef HAVE_ROARING
/* Without `knows_old`, it must search for the rank's old status, as the rank map does. */
static double time_roaring(bool knows_old)
{
    roaring_bitmap_t *bitmaps[STATUS_COUNT];

    for (int i = 0; i < STATUS_COUNT; i++)
        bitmaps[i] = i == 0 ? roaring_bitmap_from_range(0, RANKS, 1) : roaring_bitmap_create();

    int64_t start = clock_steady();

    for (const struct update *at = updates; at < updates + UPDATES; at++) {
        int old = knows_old ? at->old : 0;

        while (!knows_old && !roaring_bitmap_contains(bitmaps[old], at->rank))
            old++;
        roaring_bitmap_remove(bitmaps[old], at->rank);
        roaring_bitmap_add(bitmaps[at->status], at->rank);
    }

    double each = nanoseconds_each(start, UPDATES);

    for (int i = 0; i < STATUS_COUNT; i++)
        roaring_bitmap_free(bitmaps[i]);
    return each;
}
#endif

static void time_baseline(void)
{
#ifdef HAVE_ROARING
    printf("; CRoaring %.0f ns", time_roaring(false));
    printf(", or %.0f ns if told the old status\n", time_roaring(true));
#else
    printf("; CRoaring skipped: libroaring-dev is not installed\n");
#endif
}

static void time_messages(struct rankmap *map)
{
    char message[64];
    int64_t start = clock_steady();

    for (uint32_t rank = 0; rank < MESSAGES; rank++) {
        snprintf(message, sizeof message, "exit 1: OSError: cannot read shard %u", rank);
        set(map, rank, rank, (struct rankvalue){STATUS_FAILED, message, 0});
    }
    printf("update with a new message, %d times: %.0f ns\n", MESSAGES,
           nanoseconds_each(start, MESSAGES));
}

static void time_reports(struct rankmap *map)
{
    int64_t start = clock_steady();

    for (const struct update *at = updates; at < updates + REPORTS; at++) {
        struct rankmap *report = rankmap_create();

        set(report, at->rank, at->rank, (struct rankvalue){.status = STATUS_RUNNING});
        if (rankmap_overlay(map, report, NULL) < 0)
            abort();
        rankmap_destroy(report);
    }
    printf("report of one rank, made, overlaid and freed: %.0f ns\n",
           nanoseconds_each(start, REPORTS));
}

int main(void)
{
    struct rankmap *map = rankmap_create();

    draw_updates();
    for (int round = 0; round < ROUNDS; round++) {
        set(map, 0, RANKS - 1, (struct rankvalue){.status = STATUS_NOT_EXIST});
        time_updates(map);
        time_baseline();
    }
    printf("scattered: %zu KiB (target 5120)\n", rankmap_footprint(map) >> 10);
    time_reports(map);
    time_messages(map);
    set(map, 0, RANKS - 1, (struct rankvalue){.status = STATUS_STOPPED});
    printf("uniform again: %zu KiB (target 16)\n", rankmap_footprint(map) >> 10);
    rankmap_destroy(map);
    return 0;
}
