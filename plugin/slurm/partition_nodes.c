/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/partition_nodes.h"

#include <string.h>
#include <sys/param.h>

#include "common/text/sanitize.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/gres.h"
#include "plugin/slurm/query.h"

static bool list_has(const char *list, const char *name, size_t length)
{
    for (const char *item = list ? list : ""; *item; item += *item == ',') {
        size_t size = strcspn(item, ",");

        if (size == length && strncmp(item, name, length) == 0)
            return true;
        item += size;
    }
    return false;
}

static bool meets_constraint(const node_info_t *node, const char *constraint)
{
    if (!constraint || strpbrk(constraint, "[(*!") ||
        (strchr(constraint, '|') && strpbrk(constraint, "&,")))
        return true;

    bool any = strchr(constraint, '|');

    while (*constraint) {
        size_t length = strcspn(constraint, "&,|");

        if (list_has(node->features, constraint, length) == any)
            return any;
        constraint += length + (constraint[length] != '\0');
    }
    return !any;
}

static int64_t per_cpu(uint64_t memory)
{
    return memory & MEM_PER_CPU ? (int64_t)(memory & ~MEM_PER_CPU) : 0;
}

static int64_t default_mem_per_cpu(void)
{
    slurm_conf_t *conf = query_conf(NULL);

    if (!conf)
        return 0;

    int64_t memory = per_cpu(conf->def_mem_per_cpu);

    compat_free_conf(conf);
    return memory;
}

static const partition_info_t *find_partition(const partition_info_msg_t *info, const char *names)
{
    size_t length = names ? strcspn(names, ",") : 0;

    for (uint32_t i = 0; i < info->record_count; i++) {
        const partition_info_t *partition = &info->partition_array[i];

        if (names ? list_has(partition->name, names, length) : partition->flags & PART_FLAG_DEFAULT)
            return partition;
    }
    return NULL;
}

static int add_node(struct offers *offers, const node_info_t *node, struct error *error)
{
    struct offer *offer = offers_add(offers, node->name, error);

    if (!offer)
        return -1;
    offer->closed = (node->node_state & NODE_STATE_BASE) == NODE_STATE_DOWN ||
                    node->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL);
    offer->amounts[RESOURCE_CPU] = node->cpus_efctv * AMOUNT_ONE;
    offer->amounts[RESOURCE_MEM] = gres_memory_amount(node->real_memory - node->mem_spec_limit);
    offer_set_gpus(offer, gres_count_gpus(node->gres) * AMOUNT_ONE);
    return 0;
}

static int add_partition(struct partition_nodes *found, const partition_info_t *partition,
                         const node_info_msg_t *nodes, const char *constraint, struct error *error)
{
    hostlist_ptr hosts = slurm_hostlist_create(partition->nodes);
    int result = 0;

    found->max_nodes = partition->max_nodes;
    found->mem_per_cpu =
        partition->def_mem_per_cpu ? per_cpu(partition->def_mem_per_cpu) : default_mem_per_cpu();
    for (uint32_t i = 0; result == 0 && i < nodes->record_count; i++) {
        const node_info_t *node = &nodes->node_array[i];

        if (node->name && slurm_hostlist_find(hosts, node->name) >= 0 &&
            meets_constraint(node, constraint))
            result = add_node(&found->offers, node, error);
    }
    slurm_hostlist_destroy(hosts);
    return result;
}

int partition_nodes_load(struct partition_nodes *found, const char *partitions,
                         const char *constraint, struct error *error)
{
    partition_info_msg_t *info = query_partitions(error);
    node_info_msg_t *nodes = info ? query_nodes(error) : NULL;
    const partition_info_t *partition;
    int result;

    if (!nodes)
        result = -1;
    else if ((partition = find_partition(info, partitions)))
        result = add_partition(found, partition, nodes, constraint, error);
    else if (partitions)
        result = error_set(error, "there is no partition %s: see sinfo", SANITIZED(partitions, 64));
    else
        result = error_set(error, "there is no default partition: name one with --partition");
    slurm_free_partition_info_msg(info);
    slurm_free_node_info_msg(nodes);
    return result;
}

static bool takes_jobs(const node_info_t *node)
{
    uint32_t base = node->node_state & NODE_STATE_BASE;
    uint32_t unavailable = NODE_STATE_DRAIN | NODE_STATE_FAIL | NODE_STATE_NO_RESPOND |
                           NODE_STATE_RES | NODE_STATE_MAINT | NODE_STATE_INVALID_REG;

    return (base == NODE_STATE_IDLE || base == NODE_STATE_MIXED || base == NODE_STATE_ALLOCATED) &&
           !(node->node_state & unavailable);
}

static void set_free_amounts(struct offer *offer, const node_info_t *node)
{
    uint64_t memory = node->real_memory - node->mem_spec_limit;
    uint64_t memory_taken = 0;
    uint16_t cpus_taken = 0;

    compat_node_usage(node, &cpus_taken, &memory_taken);
    offer->amounts[RESOURCE_CPU] = MAX(node->cpus_efctv - cpus_taken, 0) * AMOUNT_ONE;
    offer->amounts[RESOURCE_MEM] = gres_memory_amount(memory - MIN(memory, memory_taken));
    offer_set_gpus(offer,
                   (gres_count_gpus(node->gres) - gres_count_gpus(node->gres_used)) * AMOUNT_ONE);
}

int partition_nodes_load_free(struct offers *offers, struct error *error)
{
    node_info_msg_t *info = query_nodes(error);
    int result = 0;

    offers_clear(offers);
    if (!info)
        return -1;
    for (uint32_t i = 0; result == 0 && i < info->record_count; i++) {
        const node_info_t *node = &info->node_array[i];
        struct offer *offer = node->name ? offers_add(offers, node->name, error) : NULL;

        if (offer && takes_jobs(node))
            set_free_amounts(offer, node);
        result = node->name && !offer ? -1 : 0;
    }
    slurm_free_node_info_msg(info);
    return result;
}
