/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/offers.h"
#include "common/pool/request.h"

#define SIZES_MAX (FRACTIONS_MAX + 1)

/* Steps of work, and how many may be spent. */
struct budget {
    int64_t spent;
    int64_t limit;
};

static inline bool budget_is_gone(const struct budget *budget)
{
    return budget->spent > budget->limit;
}

/* The sizes of the pieces of GPUs that a request asks for, largest first. The first is a whole. */
struct sizes {
    int count;
    int32_t of[SIZES_MAX];
};

void sizes_init(struct sizes *sizes, const struct request *request);

/* How many pieces a bundle's amount of gpu is, and of which size. */
uint32_t sizes_cut(const struct sizes *sizes, int64_t amount, int *size);

/* How many pieces of each size lie on each device. */
struct cutting {
    uint16_t pieces[GPUS_MAX][SIZES_MAX];
};

/* Whether a node's devices hold `pieces[s]` of each size s, with each piece inside one device. The
 * fullest devices are used first. With two sizes or more, or a `cutting`, it is also false once the
 * budget is gone. `cutting` may be NULL. */
bool devices_hold(const struct offer *offer, const struct sizes *sizes, const uint32_t *pieces,
                  struct budget *budget, struct cutting *cutting);
