/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/bundle_list.h"
#include "common/pool/offers.h"

#define GPU_SIZES_MAX (FRACTIONS_MAX + 1)

/* Packs whole GPUs and fractions of GPUs, called pieces, onto the devices of one node. */

/* A budget counts the steps of work that a search has spent, against a limit. */
struct budget {
    int64_t spent;
    int64_t limit;
};

static inline bool budget_is_spent(const struct budget *budget)
{
    return budget->spent > budget->limit;
}

/* The different sizes of piece in a request, largest first. The first is always a whole GPU. */
struct gpu_sizes {
    int count;
    int32_t of[GPU_SIZES_MAX];
};

void gpu_sizes_init(struct gpu_sizes *sizes, const struct bundle_list *request);

/* Returns the number of pieces in a bundle's amount of gpu, and sets `size` to their size's
 * index. */
uint32_t gpu_sizes_pieces(const struct gpu_sizes *sizes, int64_t amount, int *size);

/* How many pieces of each size lie on each device. */
struct gpu_layout {
    uint16_t pieces[GPUS_MAX][GPU_SIZES_MAX];
};

/* Whether `pieces[s]` pieces of each size s fit on a node's devices, each within one device. The
 * fullest devices are used first. With two sizes or more, or with a `layout`, it also returns false
 * once the budget is spent. `layout` may be NULL. */
bool gpu_pieces_fit(const struct offer *offer, const struct gpu_sizes *sizes,
                    const uint32_t *pieces, struct budget *budget, struct gpu_layout *layout);
