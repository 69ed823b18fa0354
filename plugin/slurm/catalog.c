/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <slurm/slurm_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/text/harmless.h"
#include "common/wire/field.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/tenure.h"
#include "plugin/slurm/version.h"

static bool lists(const char *list, const char *name, size_t length)
{
    for (const char *item = list ? list : ""; *item; item += *item == ',') {
        size_t size = strcspn(item, ",");

        if (size == length && strncmp(item, name, length) == 0)
            return true;
        item += size;
    }
    return false;
}

static bool meets(const node_info_t *node, const char *constraint)
{
    if (!constraint || strpbrk(constraint, "[(*!") ||
        (strchr(constraint, '|') && strpbrk(constraint, "&,")))
        return true;

    bool any = strchr(constraint, '|');

    while (*constraint) {
        size_t length = strcspn(constraint, "&,|");

        if (lists(node->features, constraint, length) == any)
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
    slurm_conf_t *conf = NULL;

    if (slurm_load_ctl_conf(0, &conf) != SLURM_SUCCESS)
        return 0;

    int64_t memory = per_cpu(conf->def_mem_per_cpu);

    version_free_conf(conf);
    return memory;
}

static const partition_info_t *find_partition(const partition_info_msg_t *info, const char *names)
{
    size_t length = names ? strcspn(names, ",") : 0;

    for (uint32_t i = 0; i < info->record_count; i++) {
        const partition_info_t *partition = &info->partition_array[i];

        if (names ? lists(partition->name, names, length) : partition->flags & PART_FLAG_DEFAULT)
            return partition;
    }
    return NULL;
}

static int add_node(struct offers *offers, const node_info_t *node, struct error *error)
{
    struct offer *offer = offers_add(offers, node->name, error);
    uint64_t memory = MIN(node->real_memory - node->mem_spec_limit, AMOUNT_MAX / AMOUNT_ONE);

    if (!offer)
        return -1;
    offer->closed = (node->node_state & NODE_STATE_BASE) == NODE_STATE_DOWN ||
                    node->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL);
    offer->amounts[RESOURCE_CPU] = node->cpus_efctv * AMOUNT_ONE;
    offer->amounts[RESOURCE_MEM] = (int64_t)memory * AMOUNT_ONE;
    offer_set_gpus(offer, allocation_count_gpus(node->gres) * AMOUNT_ONE);
    return 0;
}

static int add_partition(struct catalog *catalog, const partition_info_t *partition,
                         const node_info_msg_t *nodes, const char *constraint, struct error *error)
{
    hostlist_ptr hosts = slurm_hostlist_create(partition->nodes);
    int result = 0;

    catalog->most_nodes = partition->max_nodes;
    catalog->mem_per_cpu =
        partition->def_mem_per_cpu ? per_cpu(partition->def_mem_per_cpu) : default_mem_per_cpu();
    for (uint32_t i = 0; result == 0 && i < nodes->record_count; i++) {
        const node_info_t *node = &nodes->node_array[i];

        if (node->name && slurm_hostlist_find(hosts, node->name) >= 0 && meets(node, constraint))
            result = add_node(&catalog->offers, node, error);
    }
    slurm_hostlist_destroy(hosts);
    return result;
}

int catalog_load(struct catalog *catalog, const char *partitions, const char *constraint,
                 struct error *error)
{
    partition_info_msg_t *info = NULL;
    node_info_msg_t *nodes = NULL;
    const partition_info_t *partition;
    int result;

    conf_load();
    if (slurm_load_partitions(0, &info, SHOW_ALL) != SLURM_SUCCESS ||
        slurm_load_node(0, &nodes, SHOW_ALL) != SLURM_SUCCESS)
        result = error_set(error, "cannot ask Slurm about the nodes: %s", slurm_strerror(errno));
    else if ((partition = find_partition(info, partitions)))
        result = add_partition(catalog, partition, nodes, constraint, error);
    else if (partitions)
        result = error_set(error, "there is no partition %s: see sinfo", HARMLESS(partitions, 64));
    else
        result = error_set(error, "there is no default partition: name one with --partition");
    slurm_free_partition_info_msg(info);
    slurm_free_node_info_msg(nodes);
    return result;
}

/* From a list such as "gpu:a100:2(IDX:0,3),nic:1(IDX:0)". */
static void add_devices(struct rankset *devices, const char *gres)
{
    struct rankset some = {0};

    for (const char *item = gres ? gres : ""; *item; item += *item == ',') {
        size_t head = strcspn(item, "(,");
        size_t length = item[head] == '(' ? strcspn(item, ")") : head;
        char *list = strncmp(item, "gpu:", 4) == 0 && strncmp(item + head, "(IDX:", 5) == 0
                         ? strndup(item + head + 5, length - head - 5)
                         : NULL;

        if (list && rankset_parse(&some, list, NULL) == 0)
            rankset_add_set(devices, &some);
        free(list);
        item += length + (item[length] == ')');
    }
    rankset_clear(&some);
}

static void add_job_gpus(json_t *gpus, const job_info_t *job)
{
    json_t *nodes = tenure_expand(job->nodes);

    for (uint32_t n = 0; n < job->gres_detail_cnt && n < json_array_size(nodes); n++) {
        struct rankset devices = {0};

        add_devices(&devices, job->gres_detail_str[n]);
        if (devices.count)
            json_object_set_new(gpus, json_string_value(json_array_get(nodes, n)),
                                field_from_ranks(&devices));
        rankset_clear(&devices);
    }
    json_decref(nodes);
}

json_t *catalog_job_gpus(uint32_t job, struct error *error)
{
    job_info_msg_t *info = NULL;

    conf_load();
    if (slurm_load_job(&info, VERSION_JOB(job), SHOW_ALL | SHOW_DETAIL) != SLURM_SUCCESS) {
        error_set(error, "cannot ask Slurm about job %" PRIu32 ": %s", job, slurm_strerror(errno));
        return NULL;
    }

    json_t *gpus = json_object();

    for (uint32_t i = 0; i < info->record_count; i++) {
        if (info->job_array[i].job_id == job)
            add_job_gpus(gpus, &info->job_array[i]);
    }
    slurm_free_job_info_msg(info);
    return gpus;
}

json_t *catalog_hostlist(const json_t *nodes)
{
    hostlist_ptr hosts = slurm_hostlist_create(NULL);
    size_t size = 16;
    const char *node;
    json_t *value;

    json_object_foreach((json_t *)nodes, node, value) {
        slurm_hostlist_push_host(hosts, node);
        size += strlen(node) + 3;
    }

    char *text = calloc(size, 1);

    if (text)
        slurm_hostlist_ranged_string(hosts, size, text);

    json_t *list = json_string(text);

    free(text);
    slurm_hostlist_destroy(hosts);
    return list;
}
