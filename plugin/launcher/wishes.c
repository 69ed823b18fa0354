/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/wishes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/bundles/script.h"
#include "common/os/file.h"

#define SCRIPT_MAX (512 << 20) /* the most that Slurm can be set to take */

struct wishes wishes_read(const struct launch *launch)
{
    const char *path = invocation_word(launch->typed, 0);
    bool has_script = launch->tool == TOOL_SBATCH && !launch->advisory && path;
    char *script = has_script ? file_read(path, SCRIPT_MAX, NULL, NULL) : NULL;
    char *words[SCRIPT_WORDS_MAX + 2] = {"sbatch"};
    struct wishes wishes = {.launch = launch};

    if (script)
        wishes.directives = invocation_parse(TOOL_SBATCH, words[0], words,
                                             1 + script_directives(script, words + 1));
    free(script);
    return wishes;
}

void wishes_clear(struct wishes *wishes)
{
    invocation_destroy(wishes->directives);
    wishes->directives = NULL;
}

static const char *variable_for(enum tool tool, const char *option)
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

const char *wishes_value(const struct wishes *wishes, const char *option)
{
    const char *value = invocation_value(wishes->launch->typed, option);

    if (!value)
        value = variable_for(wishes->launch->tool, option);
    return value || !wishes->directives ? value : invocation_value(wishes->directives, option);
}
