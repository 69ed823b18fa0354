/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The script's processes are known by the job's id in their environment, since those that it has
 * put in the background may have left its tree. The counters of each include its dead children. */
#include "plugin/controller/pool/script_load.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/os/clock.h"
#include "common/os/process.h"

/* Less than both of these is the upkeep of a program that waits for its user. */
#define CPU_SHARE_LEAST 0.005
#define BYTES_PER_SECOND_LEAST 16384

#define PROC_FILE_MAX (8 << 20)
#define ANCESTORS_MAX 16
#define STEP_PREFIX "SLURM_STEP_ID="

/* In /proc/PID/stat, counted from the state: utime, stime, cutime and cstime. */
#define FIRST_TIME_FIELD 11
#define TIME_FIELDS 4

struct sample {
    char job[32];
    char cluster[96];
    uint64_t ticks;
    uint64_t bytes;
    bool runs_remotely;
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

/* A step's tasks have SLURM_STEP_ID, and Slurm's list of steps speaks for them. Newer releases give
 * the script a negative one. */
static bool names_job(pid_t pid, const struct sample *sample)
{
    size_t length = 0;
    char *variables = process_file(pid, "environ", PROC_FILE_MAX, &length);
    bool job = false;
    bool cluster = false;
    bool step = false;

    for (const char *at = variables; at && at < variables + length; at += strlen(at) + 1) {
        job = job || strcmp(at, sample->job) == 0;
        cluster = cluster || strcmp(at, sample->cluster) == 0;
        step = step || (strncmp(at, STEP_PREFIX, strlen(STEP_PREFIX)) == 0 &&
                        at[strlen(STEP_PREFIX)] != '-');
    }
    free(variables);
    return job && cluster && !step;
}

static uint64_t read_ticks(pid_t pid)
{
    char *line = process_file(pid, "stat", PROC_FILE_MAX, NULL);
    char *at = line ? strrchr(line, ')') : NULL;
    uint64_t ticks = 0;

    for (int field = 0; at && field < FIRST_TIME_FIELD + TIME_FIELDS; field++) {
        at = strchr(at + 1, ' ');
        if (at && field >= FIRST_TIME_FIELD)
            ticks += strtoull(at + 1, NULL, 10);
    }
    free(line);
    return ticks;
}

/* A program may clear its environment, or write its title over it, so ancestors count too. */
static bool is_of_script(pid_t pid, const struct sample *sample)
{
    struct process process;

    for (int depth = 0; depth < ANCESTORS_MAX && process_read(pid, &process); depth++) {
        if (strcmp(process.name, "srun") == 0 ||
            strncmp(process.name, "smesh", strlen("smesh")) == 0)
            return false;
        if (names_job(pid, sample))
            return true;
        pid = process.parent;
    }
    return false;
}

static void add_process(struct sample *sample, pid_t pid)
{
    static const char *const remote_shells[] = {"ssh", "rsh", "pdsh", "clush", NULL};
    struct process process;

    if (!process_read(pid, &process) || !is_of_script(pid, sample))
        return;

    char *io = process_file(pid, "io", PROC_FILE_MAX, NULL);

    sample->ticks += read_ticks(pid);
    sample->bytes += io ? procfs_count(io, "rchar:") + procfs_count(io, "wchar:") : 0;
    sample->runs_remotely = sample->runs_remotely || is_among(process.name, remote_shells);
    free(io);
}

/* Returns false if /proc cannot be read. */
static bool take_sample(struct sample *sample)
{
    DIR *folder = opendir("/proc");

    if (!folder)
        return false;
    for (struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct stat status;

        if (pid > 0 && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
            status.st_uid == getuid())
            add_process(sample, pid);
    }
    closedir(folder);
    return true;
}

/* A sum falls when a process ends that no other of them reaps. It may have worked until then. */
static double distance(uint64_t a, uint64_t b)
{
    return (double)(a > b ? a - b : b - a);
}

bool script_load_works(struct script_load *load, const struct identity *job)
{
    struct sample sample = {0};
    struct script_load before = *load;

    snprintf(sample.job, sizeof(sample.job), "SLURM_JOB_ID=%" PRIu32, job->job);
    snprintf(sample.cluster, sizeof(sample.cluster), "SLURM_CLUSTER_NAME=%s", job->cluster);
    if (!take_sample(&sample))
        return true;
    *load = (struct script_load){clock_steady(), sample.ticks, sample.bytes};

    double seconds = (double)(load->sampled - before.sampled) / SECOND;
    double cpu = distance(load->ticks, before.ticks) / (double)sysconf(_SC_CLK_TCK);

    return !before.sampled || sample.runs_remotely || cpu > seconds * CPU_SHARE_LEAST ||
           distance(load->bytes, before.bytes) > seconds * BYTES_PER_SECOND_LEAST;
}
