/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/details.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/status/rankset.h"
#include "plugin/slurm/gres.h"
#include "plugin/slurm/hosts.h"

#define NODES_LINE "     Nodes="

/* What follows `key`, or "" if the line lacks it. */
static const char *after(const char *line, const char *key)
{
    const char *found = strstr(line, key);

    return found ? found + strlen(key) : "";
}

static char *copy_word(const char *text)
{
    return strndup(text, strcspn(text, " \n"));
}

/* Takes a line such as "Nodes=n[1-2] CPU_IDs=0-3 Mem=400 GRES=gpu:2(IDX:0-1)". */
static int add_nodes(struct offers *offers, const char *line, struct error *error)
{
    char *hostlist = copy_word(after(line, NODES_LINE));
    char *cpu_list = copy_word(after(line, " CPU_IDs="));
    int64_t memory = details_memory(strtoull(after(line, " Mem="), NULL, 10));
    int64_t gpus = gres_count_gpus(after(line, " GRES="));
    json_t *names = hosts_expand(hostlist);
    struct rankset cpus = {0};
    int result = hostlist && cpu_list ? rankset_parse(&cpus, cpu_list, error)
                                      : error_set(error, "memory ran out");

    for (size_t n = 0; result == 0 && n < json_array_size(names); n++) {
        struct offer *offer =
            offers_add(offers, json_string_value(json_array_get(names, n)), error);

        if (!offer) {
            result = -1;
            break;
        }
        offer->amounts[RESOURCE_CPU] = rankset_size(&cpus) * AMOUNT_ONE;
        offer->amounts[RESOURCE_MEM] = memory;
        offer_set_gpus(offer, gpus * AMOUNT_ONE);
    }
    rankset_clear(&cpus);
    json_decref(names);
    free(hostlist);
    free(cpu_list);
    return result;
}

int details_read(const char *text, uint32_t job, struct offers *offers, struct error *error)
{
    bool is_ours = false;
    bool found = false;
    char *lines = strdup(text);
    int result = 0;

    if (!lines)
        return error_set(error, "memory ran out");
    for (char *rest = lines, *line; result == 0 && (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "JobId=", strlen("JobId=")) == 0)
            is_ours = strtoul(line + strlen("JobId="), NULL, 10) == job;
        else if (is_ours && strncmp(line, NODES_LINE, strlen(NODES_LINE)) == 0)
            result = add_nodes(offers, line, error);
        found |= is_ours;
    }
    free(lines);
    if (!found)
        return error_set(error, "scontrol shows no job %" PRIu32 ", or is not on the PATH", job);
    if (result < 0)
        return error_prefix(error, "cannot read what scontrol shows of job %" PRIu32, job);
    return 0;
}
