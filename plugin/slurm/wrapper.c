/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/wrapper.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/scheduler/keys.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/version.h"

static bool says_yes(const char *lines, const char *key)
{
    const char *line = lines ? strstr(lines, key) : NULL;
    const char *equals = line ? strchr(line, '=') : NULL;

    return equals && strncmp(equals, "= yes", strlen("= yes")) == 0;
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

struct wrapper wrapper_load(void)
{
    slurm_conf_t *conf = query_conf(NULL);

    if (!conf)
        return (struct wrapper){0};

    char *lines = select_lines(conf);
    struct wrapper wrapper = {says_yes(lines, KEY_BUNDLES), says_yes(lines, KEY_RECLAIM)};

    free(lines);
    version_free_conf(conf);
    return wrapper;
}
