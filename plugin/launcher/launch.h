/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/site.h"
#include "plugin/client/reconnect.h"
#include "plugin/launcher/invocation.h"

/* As long as a backup slurmctld may take to step in, and more. */
#define SLURMCTLD_TIMEOUT (10 * MINUTE)

/* The state of a launcher. */
struct launch {
    enum tool tool;
    const struct invocation *typed; /* what the user ran */
    struct settings settings;
    struct site site;
    bool advisory; /* sbatch has read its script from standard input, and cannot be run again */

    char job[32]; /* the job's id; empty until there is one */
    bool own_job; /* the job was made for this srun */
    char token[33];
    char name[96]; /* the mesh's, once it is known */
    uint32_t attempt;
    uint32_t requeues;           /* of the job, when this launcher began */
    struct reconnect *reconnect; /* holds the mesh `token`; NULL if there is no controller */

    int wake;          /* readable when a signal has come: call launch_interrupted */
    int ending_signal; /* the signal by which the user ended the run, or 0 */
    bool stopped;      /* by `smesh stop`, a rank or the pool */
    bool cut_short;    /* the last attempt was aborted, whatever its ranks then returned */
    int64_t last_interrupt;
    pid_t srun;           /* the child that gets our signals, or 0 */
    bool shares_terminal; /* it is in our process group, and hears the terminal itself */

    struct booking *booking; /* belongs to bundles.h */
};

/* From now on, the signals that srun would handle come through `wake`. */
int launch_catch_signals(struct launch *launch, struct error *error);

/* Takes the signals that have come, and passes them on to `srun`. Returns whether the user wants
 * the run to end. */
bool launch_interrupted(struct launch *launch);

/* Whether a view shows an abort by the user, a rank or the pool, which no attempt may follow. */
bool launch_was_stopped(const json_t *view);

/* Waits for a signal, the end of a child, a message from the controller, or `deadline` on the
 * steady clock. Returns the message, if that came. */
json_t *launch_wait(struct launch *launch, int64_t deadline);

/* Waits until `deadline` on the steady clock. Returns false, sooner, if the user wants to end. */
bool launch_pause(struct launch *launch, int64_t deadline);

/* What has become of the job. */
enum course {
    COURSE_RUNNING,
    COURSE_SUSPENDED, /* now, or at some time since the wait began */
    COURSE_UNKNOWN,   /* slurmctld does not answer */
    COURSE_OVER,      /* or requeued: a later run has a launcher of its own */
};

/* Asks Slurm, after a wait that began at the wall time `since` has run out. */
enum course launch_course(const struct launch *launch, int64_t since);

/* Prints "mesh NAME: " and a line on stderr. */
void launch_say(const struct launch *launch, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints a line as Slurm's own errors are: "srun: error: ...". Returns the exit code for that. */
int launch_refuse(const struct launch *launch, const struct error *error);

/* Takes a setting back to its default, also for the sruns that follow. */
void launch_unset(struct launch *launch, enum setting setting);

bool launch_has_bundles(const struct launch *launch);

uint32_t launch_job_id(const struct launch *launch);
