/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The script's processes are recognized by the job's id in their environment, since background
 * processes may have left its process tree. Each one's counters include its reaped children. */
#include "plugin/controller/script_activity.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/text/prefix.h"

/* Below both of these, a program counts as idle, like one that waits for its user. */
#define CPU_SHARE_MIN 0.005
#define BYTES_PER_SECOND_MIN 16384

#define PROC_FILE_MAX (8 << 20)
#define ANCESTORS_MAX 16
#define STEP_PREFIX "SLURM_STEP_ID="

struct sample {
    char job[32];
    char cluster[96];
    uint64_t ticks;
    uint64_t bytes;
    bool runs_remotely;
};

/* Tasks of steps, which have SLURM_STEP_ID, are left out: Slurm's list of steps covers them. Newer
 * releases give the script itself a negative SLURM_STEP_ID. */
static bool has_script_environment(pid_t pid, const struct sample *sample)
{
    size_t length = 0;
    char *variables = process_file(pid, "environ", PROC_FILE_MAX, &length);
    bool job = false;
    bool cluster = false;
    bool step = false;

    for (const char *at = variables; at && at < variables + length; at += strlen(at) + 1) {
        job = job || strcmp(at, sample->job) == 0;
        cluster = cluster || strcmp(at, sample->cluster) == 0;
        step = step || (starts_with(at, STEP_PREFIX) && at[strlen(STEP_PREFIX)] != '-');
    }
    free(variables);
    return job && cluster && !step;
}

/* A program may clear its environment, or write its title over it, so ancestors count too. */
static bool belongs_to_script(pid_t pid, const struct sample *sample)
{
    struct process process;

    for (int depth = 0; depth < ANCESTORS_MAX && process_read(pid, &process); depth++) {
        if (strcmp(process.name, "srun") == 0 || starts_with(process.name, "smesh"))
            return false;
        if (has_script_environment(pid, sample))
            return true;
        pid = process.parent;
    }
    return false;
}

static void add_process(struct sample *sample, pid_t pid)
{
    static const char *const remote_shells[] = {"ssh", "rsh", "pdsh", "clush", NULL};
    struct process process;

    if (!process_read(pid, &process) || !belongs_to_script(pid, sample))
        return;

    char *io = process_file(pid, "io", PROC_FILE_MAX, NULL);

    sample->ticks += process.user_ticks + process.system_ticks + process.reaped_ticks;
    sample->bytes += io ? procfs_count(io, "rchar:") + procfs_count(io, "wchar:") : 0;
    for (const char *const *shell = remote_shells; *shell; shell++)
        sample->runs_remotely |= strcmp(process.name, *shell) == 0;
    free(io);
}

/* Returns false if /proc cannot be read. */
static bool take_sample(struct sample *sample)
{
    DIR *dir = opendir("/proc");

    if (!dir)
        return false;
    for (struct dirent *entry; (entry = readdir(dir));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct stat status;

        if (pid > 0 && fstatat(dirfd(dir), entry->d_name, &status, 0) == 0 &&
            status.st_uid == getuid())
            add_process(sample, pid);
    }
    closedir(dir);
    return true;
}

/* A sum falls if a process exits and is reaped outside the script. Count that as activity too. */
static double distance(uint64_t a, uint64_t b)
{
    return (double)(a > b ? a - b : b - a);
}

bool script_activity_seen(struct script_activity *activity, const struct identity *job)
{
    struct sample sample = {0};
    struct script_activity before = *activity;

    snprintf(sample.job, sizeof(sample.job), "SLURM_JOB_ID=%" PRIu32, job->job);
    snprintf(sample.cluster, sizeof(sample.cluster), "SLURM_CLUSTER_NAME=%s", job->cluster);
    if (!take_sample(&sample))
        return true;
    *activity = (struct script_activity){clock_steady(), sample.ticks, sample.bytes};

    double seconds = (double)(activity->sampled - before.sampled) / SECOND;
    double cpu = distance(activity->ticks, before.ticks) / (double)sysconf(_SC_CLK_TCK);

    return !before.sampled || sample.runs_remotely || cpu > seconds * CPU_SHARE_MIN ||
           distance(activity->bytes, before.bytes) > seconds * BYTES_PER_SECOND_MIN;
}
