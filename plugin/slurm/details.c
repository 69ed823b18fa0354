/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/details.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/status/rankset.h"
#include "plugin/slurm/gres.h"
#include "plugin/slurm/hosts.h"

#define NODES_LINE "     Nodes="

/* A copy of the word after `key`, or of "" if the line lacks it. */
static char *word_after(const char *line, const char *key)
{
    const char *found = strstr(line, key);
    const char *word = found ? found + strlen(key) : "";

    return strndup(word, strcspn(word, " \n"));
}

/* Takes a line such as "Nodes=n[1-2] CPU_IDs=0-3 Mem=400 GRES=gpu:2(IDX:0-1)". */
static int add_nodes(struct offers *offers, const char *line, struct error *error)
{
    char *hostlist = word_after(line, NODES_LINE);
    char *cpu_list = word_after(line, " CPU_IDs=");
    char *memory = word_after(line, " Mem=");
    char *gres = word_after(line, " GRES=");
    json_t *names = hosts_expand(hostlist);
    struct rankset cpus = {0};
    int result = hostlist && cpu_list && memory && gres ? rankset_parse(&cpus, cpu_list, error)
                                                        : error_set(error, "memory ran out");

    for (size_t n = 0; result == 0 && n < json_array_size(names); n++) {
        struct offer *offer =
            offers_add(offers, json_string_value(json_array_get(names, n)), error);

        if (!offer) {
            result = -1;
            break;
        }
        offer->amounts[RESOURCE_CPU] = rankset_size(&cpus) * AMOUNT_ONE;
        offer->amounts[RESOURCE_MEM] = details_memory(strtoull(memory, NULL, 10));
        offer_set_gpus(offer, gres_count_gpus(gres) * AMOUNT_ONE);
    }
    rankset_clear(&cpus);
    json_decref(names);
    free(hostlist);
    free(cpu_list);
    free(memory);
    free(gres);
    return result;
}

int details_read(FILE *text, uint32_t job, struct offers *offers, struct error *error)
{
    bool is_ours = false;
    bool found = false;
    char *line = NULL;
    size_t size;
    int result = 0;

    while (result == 0 && getline(&line, &size, text) > 0) {
        if (strncmp(line, "JobId=", strlen("JobId=")) == 0)
            is_ours = strtoul(line + strlen("JobId="), NULL, 10) == job;
        else if (is_ours && strncmp(line, NODES_LINE, strlen(NODES_LINE)) == 0)
            result = add_nodes(offers, line, error);
        found |= is_ours;
    }
    free(line);
    if (!found)
        return error_set(error, "scontrol shows no job %" PRIu32 ", or is not on the PATH", job);
    if (result < 0)
        return error_prefix(error, "cannot read what scontrol shows of job %" PRIu32, job);
    return 0;
}
