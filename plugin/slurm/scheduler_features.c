/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/scheduler_features.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/prefix.h"
#include "plugin/proto/scheduler.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/query.h"

static bool key_is_yes(const char *lines, const char *key)
{
    const char *line = lines ? strstr(lines, key) : NULL;
    const char *equals = line ? strchr(line, '=') : NULL;

    return equals && starts_with(equals, "= yes");
}

static bool has_parameter(const slurm_conf_t *conf, const char *name)
{
    char word[64];

    snprintf(word, sizeof(word), "%s%lld", name, (long long)conf->boot_time);
    return conf->sched_params && strstr(conf->sched_params, word);
}

/* The list is opaque, and printing it is the one public way to read it. */
static char *select_lines(const slurm_conf_t *conf)
{
    char *lines = NULL;
    size_t size;
    FILE *out = open_memstream(&lines, &size);

    if (!out)
        return NULL;
    slurm_print_key_pairs(out, conf->select_conf_key_pairs, "");
    fclose(out);
    return lines;
}

struct scheduler_features scheduler_features_load(void)
{
    slurm_conf_t *conf = query_conf(NULL);

    if (!conf)
        return (struct scheduler_features){0};

    char *lines = select_lines(conf);
    bool stepmgr = conf->slurmctld_params && strstr(conf->slurmctld_params, "enable_stepmgr");
    bool reclaim = key_is_yes(lines, KEY_RECLAIM) || has_parameter(conf, PARAMETER_RECLAIM);
    struct scheduler_features features = {
        .bundles = key_is_yes(lines, KEY_BUNDLES) || has_parameter(conf, PARAMETER_BUNDLES),
        .reclaim = reclaim && !stepmgr,
        .stepmgr = stepmgr,
    };

    free(lines);
    compat_free_conf(conf);
    return features;
}
