/* SPDX-License-Identifier: MIT */
/* Fills one device after another, so the first try is first fit decreasing. It backtracks only if
 * that fails. */
#include "common/pool/gpu_packing.h"

#include <string.h>

struct gpu_search {
    const struct gpu_sizes *sizes;
    struct budget *budget;
    uint32_t device_count;
    uint8_t order[GPUS_MAX]; /* the devices, by ascending room */
    int32_t room[GPUS_MAX];  /* in that order */
    uint32_t left[GPU_SIZES_MAX];
    int64_t slack; /* the room that may still go unused */
    struct gpu_layout *layout;
};

/* The index of a size, or of the place where it belongs. */
static int find_size(const struct gpu_sizes *sizes, int64_t amount)
{
    int size = 0;

    while (size < sizes->count && sizes->of[size] > amount)
        size++;
    return size;
}

void gpu_sizes_init(struct gpu_sizes *sizes, const struct bundle_list *request)
{
    *sizes = (struct gpu_sizes){.count = 1, .of = {AMOUNT_ONE}};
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

uint32_t gpu_sizes_pieces(const struct gpu_sizes *sizes, int64_t amount, int *size)
{
    *size = amount > 0 ? find_size(sizes, amount) : 0;
    return (uint32_t)((amount + AMOUNT_ONE - 1) / AMOUNT_ONE);
}

static void sort_devices(struct gpu_search *search, const struct offer *offer)
{
    for (uint32_t d = 0; d < offer->gpu_count; d++) {
        uint32_t i = d;

        for (; i > 0 && search->room[i - 1] > offer->gpus[d]; i--) {
            search->room[i] = search->room[i - 1];
            search->order[i] = search->order[i - 1];
        }
        search->room[i] = offer->gpus[d];
        search->order[i] = (uint8_t)d;
        search->slack += offer->gpus[d];
    }
    search->device_count = offer->gpu_count;
}

/* A bound: counts the devices' room, and the pieces of this size or larger, in units of this
 * size. */
static bool counts_allow(const struct gpu_search *search, int size)
{
    int32_t unit = search->sizes->of[size];
    int64_t units = 0;

    for (uint32_t d = 0; d < search->device_count; d++)
        units += search->room[d] / unit;
    for (int s = 0; s <= size; s++)
        units -= (int64_t)search->left[s] * (search->sizes->of[s] / unit);
    search->budget->spent += search->device_count + size;
    return units >= 0;
}

/* The first size from `from` on that is still wanted and no larger than `room`. */
static int next_size(const struct gpu_search *search, int from, int32_t room)
{
    int size = from;

    while (size < search->sizes->count && (!search->left[size] || search->sizes->of[size] > room))
        size++;
    search->budget->spent += 2 + (size - from) / 4;
    return size;
}

/* Packs the sizes from `from` on into the `room` left on `device`, and then fills the later
 * devices. The recursion's depth is at most GPUS_MAX * (GPU_SIZES_MAX + 1). */
static bool fill_devices(struct gpu_search *search, uint32_t device, int from,
                         int32_t room) // NOLINT(*recursion)
{
    const struct gpu_sizes *sizes = search->sizes;
    int size = next_size(search, from, room);

    if (size == sizes->count) {
        if (next_size(search, 0, AMOUNT_ONE) == sizes->count)
            return true;
        if (room > search->slack || device + 1 == search->device_count ||
            next_size(search, 0, room) < sizes->count)
            return false;
        search->slack -= room;
        if (fill_devices(search, device + 1, 0, search->room[device + 1]))
            return true;
        search->slack += room;
        return false;
    }

    /* By symmetry, if the remaining devices are equal, the largest piece goes on this one. */
    int least = from == 0 && room == search->room[search->device_count - 1];
    int32_t count = room / sizes->of[size];

    if ((uint32_t)count > search->left[size])
        count = (int32_t)search->left[size];
    for (; count >= least && !budget_is_spent(search->budget); count--) {
        search->left[size] -= (uint32_t)count;
        if (fill_devices(search, device, size + 1, room - count * sizes->of[size])) {
            if (search->layout)
                search->layout->pieces[search->order[device]][size] = (uint16_t)count;
            return true;
        }
        search->left[size] += (uint32_t)count;
    }
    return false;
}

bool gpu_pieces_fit(const struct offer *offer, const struct gpu_sizes *sizes,
                    const uint32_t *pieces, struct budget *budget, struct gpu_layout *layout)
{
    struct gpu_search search = {.sizes = sizes, .budget = budget, .layout = layout};
    int sizes_wanted = 0;

    budget->spent += 4 + offer->gpu_count;
    sort_devices(&search, offer);
    for (int s = 0; s < sizes->count; s++) {
        search.left[s] = pieces[s];
        search.slack -= (int64_t)pieces[s] * sizes->of[s];
        sizes_wanted += pieces[s] > 0;
        if (pieces[s] > 0 && (search.slack < 0 || !counts_allow(&search, s)))
            return false;
    }
    if (layout)
        memset(layout->pieces, 0, offer->gpu_count * sizeof(*layout->pieces));
    else if (sizes_wanted <= 1)
        return true;
    return fill_devices(&search, 0, 0, search.room[0]);
}
