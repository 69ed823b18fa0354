/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "common/options/site.h"

/* The --mesh options of this srun, sbatch or salloc, gathered from all their sources. */
struct options {
    struct site site;
    struct settings settings;
    enum {
        MESH_IF_DEFAULT,
        MESH_WANTED,
        MESH_REFUSED
    } choice;
};

/* Reads the plugin's arguments in plugstack.conf, and the options of the job's sbatch or salloc. */
void options_init(int argc, char **argv);

void options_register(spank_t spank);

/* Adds the environment's variables to the flags that Slurm has parsed by now. */
struct options *options_resolve(void);

/* Warns of unknown SMESH_ variables, and of options that have no effect without another option. */
void options_warn_ineffective(void);

/* The variable in which sbatch and salloc pass an option on to the commands in the job. */
#define INHERITED_NAME_SIZE 128
void options_name_inherited(const char *flag, char name[INHERITED_NAME_SIZE]);

const struct site *options_site(void);

/* These set a variable for the programs that this command starts: `name`, or ENV_SITE. */
void options_export(const char *name, const struct settings *settings);
void options_export_site(void);

/* Logs an error and exits, since Slurm ignores an error that an optional plugin's hook returns. */
_Noreturn void options_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
