/* SPDX-License-Identifier: MIT */
#include "common/pool/bundle_list.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/text/sanitize.h"

static const char *const strategy_names[] = {"pack", "spread", "strict-pack", "strict-spread"};

int strategy_parse(const char *text, enum strategy *strategy, struct error *error)
{
    for (enum strategy known = STRATEGY_PACK; known <= STRATEGY_STRICT_SPREAD; known++) {
        const char *name = strategy_names[known];
        const char *c = text;

        for (; *c && (*c == '_' ? '-' : tolower((unsigned char)*c)) == *name; c++)
            name++;
        if (*c == '\0' && *name == '\0') {
            *strategy = known;
            return 0;
        }
    }
    return error_set(error,
                     "%s is not a strategy: write pack, spread, strict-pack or strict-spread",
                     SANITIZED(text, 48));
}

const char *strategy_name(enum strategy strategy)
{
    return strategy_names[strategy];
}

void bundle_list_clear(struct bundle_list *request)
{
    free(request->groups);
    *request = (struct bundle_list){0};
}

const struct bundle_group *bundle_list_group(const struct bundle_list *request, uint32_t bundle)
{
    uint32_t low = 0;
    uint32_t high = request->group_count;

    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;

        if (request->groups[middle].first <= bundle)
            low = middle;
        else
            high = middle;
    }
    return &request->groups[low];
}

int64_t bundle_list_total(const struct bundle_list *request, int resource)
{
    int64_t total = 0;

    for (uint32_t g = 0; g < request->group_count; g++)
        total += request->groups[g].count * request->groups[g].amounts[resource];
    return total;
}

bool bundle_list_equal(const struct bundle_list *a, const struct bundle_list *b)
{
    if (a->strategy != b->strategy || a->group_count != b->group_count ||
        memcmp(a->resources.custom, b->resources.custom, sizeof(a->resources.custom)) != 0)
        return false;
    for (uint32_t g = 0; g < a->group_count; g++) {
        const struct bundle_group *x = &a->groups[g];
        const struct bundle_group *y = &b->groups[g];

        if (x->count != y->count || strcmp(x->role, y->role) != 0 ||
            memcmp(x->amounts, y->amounts, sizeof(x->amounts)) != 0)
            return false;
    }
    return true;
}

static uint64_t mix(uint64_t hash, const char *name, int64_t number)
{
    uint64_t portable = htole64((uint64_t)number);

    return XXH64(&portable, sizeof(portable), XXH64(name, strlen(name), hash));
}

uint64_t bundle_list_hash(const struct bundle_list *request)
{
    uint64_t hash = mix(0, strategy_name(request->strategy), request->group_count);

    for (uint32_t g = 0; g < request->group_count; g++) {
        const struct bundle_group *group = &request->groups[g];

        hash = mix(hash, group->role, group->count);
        for (int r = 0; r < resources_count(&request->resources); r++)
            hash = mix(hash, resources_name(&request->resources, r), group->amounts[r]);
    }
    return hash;
}
