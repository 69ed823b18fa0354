/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/step_probe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/spawn.h"
#include "common/text/units.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/job.h"

#define TIMEOUT (20 * SECOND)
#define OUTPUT_MAX 65536

/* A task prolog may print too. */
#define MARK "mesh-probe is step "

/* srun would take options from the job's variables, so it gets only those that lead to Slurm. */
static const char *const kept[] = {"PATH",      "LD_LIBRARY_PATH",   "SLURM_CONF",
                                   "SLURM_JWT", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET"};

static const char errand[] = ENV_LAUNCH "=errand";

static const char *const command[] = {errand,
                                      "srun",
                                      "--job-name=mesh-probe",
                                      "--overlap",
                                      "--nodes=1",
                                      "--ntasks=1",
                                      "--cpus-per-task=1",
                                      "--mem=0",
                                      "--gres=none",
                                      "--cpu-bind=none",
                                      "--mpi=none",
                                      "--chdir=/"};

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Returns NAME=VALUE, or NULL. */
static const char *find_variable(const char *name)
{
    size_t length = strlen(name);
    char **entry = environ;

    while (*entry && (strncmp(*entry, name, length) != 0 || (*entry)[length] != '='))
        entry++;
    return *entry;
}

int64_t step_probe(uint32_t job, const char *node)
{
    const char *argv[COUNT(kept) + COUNT(command) + 8] = {"/usr/bin/env", "-i"};
    const char **next = argv + 2;
    char job_option[32];
    char node_option[HOST_MAX + 16];
    struct text output = {0};

    snprintf(job_option, sizeof(job_option), "--jobid=%" PRIu32, job);
    snprintf(node_option, sizeof(node_option), "--nodelist=%s", node);
    for (size_t i = 0; i < COUNT(kept); i++) {
        *next = find_variable(kept[i]);
        next += *next != NULL;
    }
    for (size_t i = 0; i < COUNT(command); i++)
        *next++ = command[i];
    *next++ = job_option;
    *next++ = node_option;
    *next++ = "/bin/sh";
    *next++ = "-c";
    *next = "echo " MARK "$SLURM_STEP_ID";
    spawn_capture((char *const *)argv, false, TIMEOUT, OUTPUT_MAX, &output);

    const char *line = strstr(text_string(&output), MARK);
    int64_t step = line ? strtoll(line + strlen(MARK), NULL, 10) : -1;

    text_clear(&output);
    return step;
}
