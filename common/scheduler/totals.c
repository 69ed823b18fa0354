/* SPDX-License-Identifier: MIT */
#include "common/scheduler/totals.h"

#include "common/scheduler/hints.h"

int64_t totals_round_up(int64_t amount)
{
    return (amount + AMOUNT_ONE - 1) / AMOUNT_ONE;
}

int64_t totals_bundle_cpus(const struct bundle_list *request, const struct bundle_group *group)
{
    if (request->empty_head && group->first == 0)
        return 0;
    return group->amounts[RESOURCE_CPU] ? totals_round_up(group->amounts[RESOURCE_CPU]) : 1;
}

/* On one node, equal fractions are sure to share a device. */
static int64_t group_gpus(const struct bundle_list *request, const struct bundle_group *group)
{
    int64_t amount = group->amounts[RESOURCE_GPU];

    if (request->strategy != STRATEGY_STRICT_PACK || amount == 0 || amount >= AMOUNT_ONE)
        return group->count * totals_round_up(amount);

    int64_t per_device = AMOUNT_ONE / amount;

    return (group->count + per_device - 1) / per_device;
}

struct totals totals_of(const struct bundle_list *request)
{
    struct totals totals = {0};
    int64_t mem = 0;
    int64_t cpus_with_mem = 0;

    for (uint32_t i = 0; i < request->group_count; i++) {
        const struct bundle_group *group = &request->groups[i];
        int64_t cpus = group->count * totals_bundle_cpus(request, group);

        totals.cpus += cpus;
        totals.gpus += group_gpus(request, group);
        mem += group->count * totals_round_up(group->amounts[RESOURCE_MEM]);
        cpus_with_mem += group->amounts[RESOURCE_MEM] ? cpus : 0;
    }
    if (cpus_with_mem)
        totals.mem_per_cpu = (mem + cpus_with_mem - 1) / cpus_with_mem;
    return totals;
}

char *totals_hint(const struct bundle_list *request)
{
    struct text hint = {0};

    text_add(&hint, "%s ", strategy_name(request->strategy));
    bundle_list_format(request, &hint);
    if (hint.length <= HINT_MAX)
        return text_take(&hint);
    text_clear(&hint);
    return NULL;
}
