/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/srun_argv.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text/prefix.h"

int argument_count;
char **arguments;

/* glibc gives the program's arguments to a library's constructors. */
__attribute__((constructor)) static void save_arguments(int argc, char **argv)
{
    argument_count = argc;
    arguments = argv;
}

const char *srun_argv_find(const char *name, char letter)
{
    size_t length = strlen(name);
    const char *found = NULL;

    for (int i = 1; i < optind && i < argument_count; i++) {
        const char *word = arguments[i];
        const char *next = i + 1 < argument_count ? arguments[i + 1] : "";

        if (starts_with(word, "--") && starts_with(word + 2, name) && strchr("=", word[2 + length]))
            found = word[2 + length] ? word + 3 + length : next;
        else if (letter && word[0] == '-' && word[1] == letter)
            found = word[2] ? word + 2 : next;
    }
    return found;
}

bool srun_argv_has_prefix(const char *prefix, int end)
{
    for (int i = 1; i < end && i < argument_count; i++) {
        if (starts_with(arguments[i], prefix))
            return true;
    }
    return false;
}

bool srun_argv_makes_job(void)
{
    return !getenv("SLURM_JOB_ID") && !getenv("SLURM_JOBID") && !srun_argv_find("jobid", 0);
}

bool srun_argv_is_heterogeneous(void)
{
    for (int i = 1; i < argument_count; i++) {
        if (strcmp(arguments[i], ":") == 0)
            return true;
    }
    return false;
}
