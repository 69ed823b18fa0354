/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/proctrack.h"

#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"
#include "common/os/path.h"

#define KEY "SignalChildrenProcesses"
#define FILE_MAX (1 << 20)
#define INCLUDE_DEPTH_MAX 8

/* slurmstepd exports the configuration that it read, though the header gives only the type. */
extern slurm_conf_t slurm_conf;

static bool is_type(const char *name)
{
    return slurm_conf.proctrack_type && strstr(slurm_conf.proctrack_type, name);
}

static bool means_yes(const char *value)
{
    return strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0 ||
           strcasecmp(value, "up") == 0 || strcmp(value, "1") == 0;
}

/* No API gives a plugin the settings of cgroup.conf. A relative `name` is beside `parent`. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_setting(const char *parent, const char *name, int depth, bool *setting)
{
    static const char separators[] = " \t\r=\"";
    struct path path = path_beside(parent, name);
    char *text = depth < INCLUDE_DEPTH_MAX ? file_read(path.text, FILE_MAX, NULL, NULL) : NULL;

    for (char *lines = text, *line; (line = strsep(&lines, "\n"));) {
        char *rest = NULL;

        for (char *key = strtok_r(strsep(&line, "#"), separators, &rest), *value;
             key && (value = strtok_r(NULL, separators, &rest));
             key = strtok_r(NULL, separators, &rest)) {
            if (strcasecmp(key, "Include") == 0)
                read_setting(path.text, value, depth + 1, setting);
            else if (strcasecmp(key, KEY) == 0)
                *setting = means_yes(value);
        }
    }
    free(text);
}

bool proctrack_signals_only_tasks(void)
{
    const char *conf = getenv("SLURM_CONF"); /* slurmd always sets it */
    bool signals_children = false;

    if (!is_type("cgroup"))
        return false;
    if (conf)
        read_setting(conf, "cgroup.conf", 0, &signals_children);
    return !signals_children;
}

bool proctrack_signals_process_group(void)
{
    return is_type("pgid");
}
