/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/scontrol.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/path.h"
#include "common/os/spawn.h"
#include "common/status/rankset.h"
#include "common/text/prefix.h"
#include "common/text/units.h"
#include "plugin/slurm/gres.h"
#include "plugin/slurm/hosts.h"

#define SCONTROL_TIMEOUT (30 * SECOND)
#define OUTPUT_MAX (64 << 20)
#define NODES_LINE "     Nodes="

/* Prefers the scontrol that was installed with our libslurm. A job's PATH may have none, or that of
 * another release. */
static struct path find_scontrol(void)
{
    Dl_info library;
    struct path path = {""};

    if (dladdr((void *)slurm_load_job, &library) && strchr(library.dli_fname, '/'))
        path = path_beside(library.dli_fname, "../bin/scontrol");
    return access(path.text, X_OK) == 0 ? path : (struct path){"scontrol"};
}

/* What follows `key`, or "" if the line lacks it. */
static const char *value_of(const char *line, const char *key)
{
    const char *found = strstr(line, key);

    return found ? found + strlen(key) : "";
}

static char *copy_word(const char *text)
{
    return strndup(text, strcspn(text, " \n"));
}

/* Parses a line such as "Nodes=n[1-2] CPU_IDs=0-3 Mem=400 GRES=gpu:2(IDX:0-1)". */
static int add_nodes(struct offers *offers, const char *line, struct error *error)
{
    char *hostlist = copy_word(value_of(line, NODES_LINE));
    char *cpu_list = copy_word(value_of(line, " CPU_IDs="));
    int64_t memory = gres_memory_amount(strtoull(value_of(line, " Mem="), NULL, 10));
    int64_t gpus = gres_count_gpus(value_of(line, " GRES="));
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

int scontrol_parse_job(char *text, uint32_t job, struct offers *offers, struct error *error)
{
    bool is_ours = false;
    bool found = false;
    int result = 0;

    for (char *line; result == 0 && (line = strsep(&text, "\n"));) {
        if (starts_with(line, "JobId="))
            is_ours = strtoul(line + strlen("JobId="), NULL, 10) == job;
        else if (is_ours && starts_with(line, NODES_LINE))
            result = add_nodes(offers, line, error);
        found |= is_ours;
    }
    if (!found)
        return error_set(error, "scontrol shows no job %" PRIu32 ", or is not on the PATH", job);
    if (result < 0)
        return error_prefix(error, "cannot read what scontrol shows of job %" PRIu32, job);
    return 0;
}

int scontrol_load_job(uint32_t job, struct offers *offers, struct error *error)
{
    struct text output = {0};
    char id[16];
    struct path scontrol = find_scontrol();
    char *argv[] = {"/usr/bin/env", scontrol.text, "--all", "--details", "show", "job", id, NULL};
    int result;

    snprintf(id, sizeof(id), "%" PRIu32, job);

    /* A caller that ignores SIGCHLD gets no wait status, and the output is enough. */
    if (spawn_capture(argv, false, SCONTROL_TIMEOUT, OUTPUT_MAX, &output) < 0 && errno != ECHILD)
        result =
            errno == ETIMEDOUT
                ? error_set(error, "scontrol showed nothing of job %s in %s: see scontrol ping", id,
                            duration_format(SCONTROL_TIMEOUT).text)
                : error_errno(error, "cannot run scontrol");
    else if (output.failed || output.length >= OUTPUT_MAX)
        result = error_set(error, "cannot hold what scontrol shows of job %s", id);
    else
        result = scontrol_parse_job(output.data, job, offers, error);
    text_clear(&output);
    return result;
}

bool scontrol_config_has(const char *config, const char *key, const char *word)
{
    char start[64];

    snprintf(start, sizeof(start), "\n%s ", key);

    const char *value = value_of(config, start);

    return memmem(value, strcspn(value, "\n"), word, strlen(word));
}

/* slurm.h does not describe how libslurm lists cgroup.conf, and a configless client has no such
 * file, so ask scontrol. */
bool scontrol_devices_are_constrained(void)
{
    struct path scontrol = find_scontrol();
    struct text output = {0};

    spawn_capture((char *[]){scontrol.text, "show", "config", NULL}, false, SCONTROL_TIMEOUT,
                  OUTPUT_MAX, &output);

    const char *config = text_string(&output);
    bool constrained = !strstr(config, "\nTaskPlugin ") ||
                       (scontrol_config_has(config, "TaskPlugin", "cgroup") &&
                        !scontrol_config_has(config, "ConstrainDevices", "no"));

    text_clear(&output);
    return constrained;
}
