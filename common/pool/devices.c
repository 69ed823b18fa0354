/* SPDX-License-Identifier: MIT */
/* Cuts a node's GPUs into pieces: bin packing in small. It fills one device after another, so its
 * first try is "first fit, largest first", and it backs up only where that fails. */
#include "common/pool/devices.h"

#include <string.h>

struct cutter {
    const struct sizes *sizes;
    struct budget *budget;
    uint32_t device_count;
    uint8_t order[GPUS_MAX]; /* the devices, by ascending room */
    int32_t room[GPUS_MAX];  /* in that order */
    uint32_t left[SIZES_MAX];
    int64_t slack; /* the room that may still go unused */
    struct cutting *cutting;
};

/* The index of a size, or of the place where it belongs. */
static int find_size(const struct sizes *sizes, int64_t amount)
{
    int size = 0;

    while (size < sizes->count && sizes->of[size] > amount)
        size++;
    return size;
}

void sizes_init(struct sizes *sizes, const struct request *request)
{
    *sizes = (struct sizes){.count = 1, .of = {AMOUNT_ONE}};
    for (uint32_t g = 0; g < request->group_count; g++) {
        int64_t amount = request->groups[g].amounts[RESOURCE_GPU];
        int size = amount > 0 && amount < AMOUNT_ONE ? find_size(sizes, amount) : 0;

        if (size == 0 || (size < sizes->count && sizes->of[size] == amount))
            continue;
        memmove(&sizes->of[size + 1], &sizes->of[size],
                (size_t)(sizes->count++ - size) * sizeof(*sizes->of));
        sizes->of[size] = (int32_t)amount;
    }
}

uint32_t sizes_cut(const struct sizes *sizes, int64_t amount, int *size)
{
    *size = amount > 0 ? find_size(sizes, amount) : 0;
    return (uint32_t)((amount + AMOUNT_ONE - 1) / AMOUNT_ONE);
}

static void sort_devices(struct cutter *cutter, const struct offer *offer)
{
    for (uint32_t d = 0; d < offer->gpu_count; d++) {
        uint32_t i = d;

        for (; i > 0 && cutter->room[i - 1] > offer->gpus[d]; i--) {
            cutter->room[i] = cutter->room[i - 1];
            cutter->order[i] = cutter->order[i - 1];
        }
        cutter->room[i] = offer->gpus[d];
        cutter->order[i] = (uint8_t)d;
        cutter->slack += offer->gpus[d];
    }
    cutter->device_count = offer->gpu_count;
}

/* Measures the devices, and the pieces that are no smaller, in units of one size. */
static bool counts_allow(const struct cutter *cutter, int size)
{
    int32_t unit = cutter->sizes->of[size];
    int64_t units = 0;

    for (uint32_t d = 0; d < cutter->device_count; d++)
        units += cutter->room[d] / unit;
    for (int s = 0; s <= size; s++)
        units -= (int64_t)cutter->left[s] * (cutter->sizes->of[s] / unit);
    cutter->budget->spent += cutter->device_count + size;
    return units >= 0;
}

/* The first size from `from` on that is still wanted and no larger than `room`. */
static int next_size(const struct cutter *cutter, int from, int32_t room)
{
    int size = from;

    while (size < cutter->sizes->count && (!cutter->left[size] || cutter->sizes->of[size] > room))
        size++;
    cutter->budget->spent += 2 + (size - from) / 4;
    return size;
}

/* Cuts sizes from `from` on out of the `room` left on `device`, and then the devices after it. The
 * depth is at most GPUS_MAX * (SIZES_MAX + 1). */
static bool cut(struct cutter *cutter, uint32_t device, int from,
                int32_t room) // NOLINT(*recursion)
{
    const struct sizes *sizes = cutter->sizes;
    int size = next_size(cutter, from, room);

    if (size == sizes->count) {
        if (next_size(cutter, 0, AMOUNT_ONE) == sizes->count)
            return true;
        if (room > cutter->slack || device + 1 == cutter->device_count ||
            next_size(cutter, 0, room) < sizes->count)
            return false;
        cutter->slack -= room;
        if (cut(cutter, device + 1, 0, cutter->room[device + 1]))
            return true;
        cutter->slack += room;
        return false;
    }

    /* Where the rest of the devices are alike, the largest piece may as well be on this one. */
    int least = from == 0 && room == cutter->room[cutter->device_count - 1];
    int32_t count = room / sizes->of[size];

    if ((uint32_t)count > cutter->left[size])
        count = (int32_t)cutter->left[size];
    for (; count >= least && !budget_is_gone(cutter->budget); count--) {
        cutter->left[size] -= (uint32_t)count;
        if (cut(cutter, device, size + 1, room - count * sizes->of[size])) {
            if (cutter->cutting)
                cutter->cutting->pieces[cutter->order[device]][size] = (uint16_t)count;
            return true;
        }
        cutter->left[size] += (uint32_t)count;
    }
    return false;
}

bool devices_hold(const struct offer *offer, const struct sizes *sizes, const uint32_t *pieces,
                  struct budget *budget, struct cutting *cutting)
{
    struct cutter cutter = {.sizes = sizes, .budget = budget, .cutting = cutting};
    int sizes_wanted = 0;

    budget->spent += 4 + offer->gpu_count;
    sort_devices(&cutter, offer);
    for (int s = 0; s < sizes->count; s++) {
        cutter.left[s] = pieces[s];
        cutter.slack -= (int64_t)pieces[s] * sizes->of[s];
        sizes_wanted += pieces[s] > 0;
        if (pieces[s] > 0 && (cutter.slack < 0 || !counts_allow(&cutter, s)))
            return false;
    }
    if (cutting)
        memset(cutting->pieces, 0, offer->gpu_count * sizeof(*cutting->pieces));
    else if (sizes_wanted <= 1)
        return true;
    return cut(&cutter, 0, 0, cutter.room[0]);
}
