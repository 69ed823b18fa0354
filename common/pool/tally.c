/* SPDX-License-Identifier: MIT */
#include "common/pool/tally.h"

#include <stdlib.h>
#include <sys/param.h>

/* What is taken of one node. */
struct account {
    int64_t amounts[RESOURCES_MAX];
    int32_t gpus[GPUS_MAX];
    int32_t *cpus;
    uint32_t cpu_count;
    bool changed; /* since its offer was worked out */
};

struct tally {
    const struct offers *total;
    struct offers free;
    struct account *accounts;
};

struct tally *tally_create(const struct offers *total)
{
    struct tally *tally = calloc(1, sizeof(*tally));

    if (!tally)
        return NULL;
    tally->total = total;
    tally->accounts = calloc(total->count + 1, sizeof(*tally->accounts));

    bool ready = tally->accounts && offers_copy(&tally->free, total) == 0;

    for (uint32_t n = 0; ready && n < total->count; n++) {
        struct account *account = &tally->accounts[n];

        account->cpu_count = (uint32_t)(total->nodes[n].amounts[RESOURCE_CPU] / AMOUNT_ONE);
        account->cpus = calloc(account->cpu_count + 1, sizeof(*account->cpus));
        account->changed = true;
        ready = account->cpus;
    }
    if (!ready)
        tally_destroy(tally);
    return ready ? tally : NULL;
}

void tally_destroy(struct tally *tally)
{
    if (!tally)
        return;
    for (uint32_t n = 0; n < tally->free.count; n++)
        free(tally->accounts[n].cpus);
    free(tally->accounts);
    offers_clear(&tally->free);
    free(tally);
}

static void work_out(struct offer *offer, const struct offer *total, const struct account *account)
{
    for (int r = 0; r < RESOURCES_MAX; r++)
        offer->amounts[r] = MAX(total->amounts[r] - account->amounts[r], 0);
    offer->amounts[RESOURCE_CPU] = offer->amounts[RESOURCE_GPU] = offer->cpu_scraps = 0;
    for (uint32_t c = 0; c < account->cpu_count; c++) {
        int64_t left = MAX(AMOUNT_ONE - account->cpus[c], 0);

        offer->amounts[RESOURCE_CPU] += left;
        offer->cpu_scraps += left < AMOUNT_ONE ? left : 0;
    }
    for (uint32_t d = 0; d < total->gpu_count; d++) {
        offer->gpus[d] = (uint16_t)MAX(total->gpus[d] - account->gpus[d], 0);
        offer->amounts[RESOURCE_GPU] += offer->gpus[d];
    }
}

const struct offers *tally_offers(struct tally *tally, const bool *keep_off)
{
    for (uint32_t n = 0; n < tally->free.count; n++) {
        if (tally->accounts[n].changed)
            work_out(&tally->free.nodes[n], &tally->total->nodes[n], &tally->accounts[n]);
        tally->accounts[n].changed = false;
        tally->free.nodes[n].closed = tally->total->nodes[n].closed || (keep_off && keep_off[n]);
    }
    return &tally->free;
}

static void charge(struct tally *tally, const struct request *request, const struct seat *seats,
                   int sign)
{
    int in_pool[RESOURCES_MAX];
    int resources = resources_count(&request->resources);

    for (int r = 0; r < resources; r++)
        in_pool[r] =
            resources_find(&tally->total->resources, resources_name(&request->resources, r));
    for (uint32_t b = 0; b < request->bundle_count; b++) {
        const struct group *group = request_group(request, b);
        const struct seat *seat = &seats[b];
        struct account *account = &tally->accounts[seat->spot.node];
        int32_t piece = (int32_t)MIN(group->amounts[RESOURCE_GPU], AMOUNT_ONE);

        for (int r = 0; r < resources; r++)
            account->amounts[in_pool[r]] += sign * group->amounts[r];
        for (uint64_t gpus = seat->spot.gpus; gpus; gpus &= gpus - 1)
            account->gpus[__builtin_ctzll(gpus)] += sign * piece;
        for (uint32_t s = 0; s < seat->share_count; s++)
            account->cpus[seat->shares[s].cpu] += sign * seat->shares[s].amount;
        account->changed = true;
    }
}

void tally_book(struct tally *tally, const struct request *request, const struct seat *seats)
{
    charge(tally, request, seats, 1);
}

void tally_unbook(struct tally *tally, const struct request *request, const struct seat *seats)
{
    charge(tally, request, seats, -1);
}

static bool add_share(struct seat *seat, struct account *account, uint32_t cpu, int64_t amount)
{
    struct share *shares = reallocarray(seat->shares, seat->share_count + 1, sizeof(*shares));

    if (!shares)
        return false;
    shares[seat->share_count++] = (struct share){cpu, (uint16_t)amount};
    seat->shares = shares;
    account->cpus[cpu] += (int32_t)amount;
    return true;
}

static bool take_whole_cpus(struct seat *seat, struct account *account, int64_t count)
{
    for (uint32_t c = 0; c < account->cpu_count && seat->share_count < count; c++) {
        if (account->cpus[c] == 0 && !add_share(seat, account, c, AMOUNT_ONE))
            return false;
    }
    return true;
}

/* Scraps are used up before a whole CPU is cut into: first one that is enough, then any. */
static uint32_t choose_scrap(const struct account *account, int64_t amount)
{
    uint32_t chosen = 0;
    int64_t best = INT64_MAX;

    for (uint32_t c = 0; c < account->cpu_count; c++) {
        int64_t left = AMOUNT_ONE - account->cpus[c];
        int64_t cost = left >= amount && left < AMOUNT_ONE ? left : AMOUNT_ONE + left;

        if (left > 0 && cost < best) {
            best = cost;
            chosen = c;
        }
    }
    return chosen;
}

static bool take_fraction(struct seat *seat, struct account *account, int64_t amount)
{
    while (amount > 0) {
        uint32_t cpu = choose_scrap(account, amount);
        int64_t part = MIN(amount, AMOUNT_ONE - account->cpus[cpu]);

        if (part <= 0 || !add_share(seat, account, cpu, part))
            return false;
        amount -= part;
    }
    return true;
}

/* Leaves the CPUs as it found them. Whole ones go first, so that fractions cannot spoil them. */
static bool choose_cpus(struct tally *tally, const struct request *request, struct seat *seats)
{
    bool chosen = true;

    for (uint32_t b = 0; chosen && b < request->bundle_count; b++)
        chosen = take_whole_cpus(&seats[b], &tally->accounts[seats[b].spot.node],
                                 request_group(request, b)->amounts[RESOURCE_CPU] / AMOUNT_ONE);
    for (uint32_t b = 0; chosen && b < request->bundle_count; b++)
        chosen = take_fraction(&seats[b], &tally->accounts[seats[b].spot.node],
                               request_group(request, b)->amounts[RESOURCE_CPU] % AMOUNT_ONE);
    for (const struct seat *seat = seats; seat < seats + request->bundle_count; seat++) {
        for (uint32_t s = 0; s < seat->share_count; s++)
            tally->accounts[seat->spot.node].cpus[seat->shares[s].cpu] -= seat->shares[s].amount;
    }
    return chosen;
}

struct seat *tally_seat(struct tally *tally, const struct request *request,
                        const struct spot *spots)
{
    struct seat *seats = calloc(request->bundle_count, sizeof(*seats));

    if (!seats)
        return NULL;
    for (uint32_t b = 0; b < request->bundle_count; b++)
        seats[b].spot = spots[b];
    if (!choose_cpus(tally, request, seats)) {
        seats_free(seats, request->bundle_count);
        return NULL;
    }
    tally_book(tally, request, seats);
    return seats;
}

void seats_free(struct seat *seats, uint32_t count)
{
    for (uint32_t b = 0; seats && b < count; b++)
        free(seats[b].shares);
    free(seats);
}
