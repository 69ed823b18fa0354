/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/implicit_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"
#include "plugin/slurm/hosts.h"

#define HOSTFILE_MAX (64 << 20)
#define SCRIPT_MAX (512 << 20) /* the largest max_script_size that Slurm allows */

struct cmdline *implicit_options_read_script(const struct launcher *launcher)
{
    const char *path = cmdline_command(launcher->original)[0];
    bool has_script = launcher->tool == TOOL_SBATCH && !launcher->advisory && path;
    char *script = has_script ? file_read(path, SCRIPT_MAX, NULL, NULL) : NULL;
    static char *words[DIRECTIVE_WORDS_MAX + 2] = {"sbatch"}; /* borrowed by the result */

    if (!script)
        return NULL;

    int count = 1 + cmdline_split_directives(script, words + 1);

    words[count] = NULL;

    struct cmdline *directives = cmdline_parse(TOOL_SBATCH, words[0], words, count);

    free(script);
    return directives;
}

static const char *getenv_option(enum tool tool, const char *option)
{
    static const char *const prefixes[] = {
        [TOOL_SRUN] = "SLURM", [TOOL_SBATCH] = "SBATCH", [TOOL_SALLOC] = "SALLOC"};
    static const char *const names[][2] = {{"constraint", "CONSTRAINT"},
                                           {"gpus", "GPUS"},
                                           {"gpus-per-node", "GPUS_PER_NODE"},
                                           {"gres", "GRES"},
                                           {"hint", "HINT"},
                                           {"mem", "MEM_PER_NODE"},
                                           {"mem-per-cpu", "MEM_PER_CPU"},
                                           {"partition", "PARTITION"}};
    char name[64];

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        if (strcmp(option, names[i][0]) == 0) {
            snprintf(name, sizeof(name), "%s_%s", prefixes[tool], names[i][1]);
            return getenv(name);
        }
    }
    return NULL;
}

const char *submit_option(const struct launcher *launcher, const char *name)
{
    const char *value = cmdline_value(launcher->original, name);

    if (!value)
        value = getenv_option(launcher->tool, name);
    return value || !launcher->directives ? value : cmdline_value(launcher->directives, name);
}

/* A line is a host list with an optional comment. A host may be followed by "*COUNT". */
static void add_hostfile_line(json_t *nodes, char *line)
{
    line[strcspn(line, "#")] = '\0';
    for (char *star; (star = strchr(line, '*'));)
        memset(star, ',', 1 + strspn(star + 1, "0123456789"));
    hosts_add(nodes, line);
}

void implicit_options_inline_hostfile(struct cmdline *cmdline, const char *option)
{
    const char *path = cmdline_value(cmdline, option);
    char *text = path && strchr(path, '/') ? file_read_text(path, HOSTFILE_MAX, NULL) : NULL;
    json_t *nodes = json_object();
    struct text list = {0};

    for (char *rest = text; rest;)
        add_hostfile_line(nodes, strsep(&rest, "\n"));
    if (json_object_size(nodes) > 0) {
        hosts_format(nodes, &list);
        cmdline_remove(cmdline, option);
        cmdline_add(cmdline, "--%s=%s", option, text_string(&list));
    }
    text_clear(&list);
    json_decref(nodes);
    free(text);
}
