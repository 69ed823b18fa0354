/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/settings.h"
#include "common/pool/bundle_list.h"
#include "plugin/client/reconnect.h"
#include "plugin/launcher/cmdline.h"

/* The launcher's state, its signal handling, its waits, and its messages to the user. */

/* Longer than a backup slurmctld may need to take over. */
#define SLURMCTLD_TIMEOUT (10 * MINUTE)

/* What the step runs on: bundles of its own, or an existing lease. */
struct bundle_source {
    const char *lease;       /* the id of --mesh-lease, or NULL */
    struct bundle_list list; /* empty with a lease */
    char *spec;              /* the canonical form of `list` */
};

struct launcher {
    enum tool tool;
    const struct cmdline *original; /* what the user ran */
    struct cmdline *directives;     /* the #SBATCH lines of its script, or NULL */
    struct settings settings;
    struct bundle_source bundles; /* empty until bundles_load */
    bool advisory; /* sbatch has read its script from standard input, and cannot be run again */

    char job[32]; /* the job's id; empty until there is one */
    bool own_job; /* the job was allocated for this srun */
    char token[33];
    char name[96]; /* the mesh's, once it is known */
    uint32_t attempt;
    uint32_t requeues;           /* of the job, when this launcher began */
    struct reconnect *reconnect; /* holds the mesh `token`; NULL if there is no controller */

    int signal_fd;     /* when it is readable, call launcher_interrupted */
    int ending_signal; /* the signal by which the user ended the run, or 0 */
    bool stopped;      /* by `smesh stop`, a rank or the pool */
    bool aborted;      /* the last attempt was aborted, whatever its ranks then returned */
    int64_t last_sigint;
    pid_t srun;           /* the child to which signals are forwarded, or 0 */
    bool srun_stuck;      /* see view_is_stuck */
    bool shares_terminal; /* srun is in our process group, so the terminal signals it too */
};

/* From now on, the signals that srun would handle arrive on `signal_fd`. */
int launcher_catch_signals(struct launcher *launcher, struct error *error);

/* Reads pending signals, and forwards them to `srun`. Returns whether the run is to end. */
bool launcher_interrupted(struct launcher *launcher);

/* Waits for a signal, a child's exit, a message from the controller, or `deadline` on the steady
 * clock. Returns the message, if one came. */
json_t *launcher_wait(struct launcher *launcher, int64_t deadline);

/* Sleeps until `deadline` on the steady clock. Returns false, sooner, if the run is to end. */
bool launcher_sleep(struct launcher *launcher, int64_t deadline);

/* The state of the run of the job that this launcher belongs to. */
enum run_state {
    RUN_RUNNING,
    RUN_SUSPENDED, /* now, or at any time after `since` */
    RUN_UNKNOWN,   /* slurmctld does not answer */
    RUN_OVER,      /* ended, or requeued: a later run has its own launcher */
};

/* Asks Slurm. Call it after a timeout, with the wall time at which the wait began. */
enum run_state launcher_run_state(const struct launcher *launcher, int64_t since);

/* Prints "mesh NAME: " and a line on stderr. */
void launcher_print(const struct launcher *launcher, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints "srun: error: ..." as Slurm does, unless the run was ended. Returns the exit code. */
int launcher_fail(const struct launcher *launcher, const struct error *error);

/* Resets a setting to its default, also for the sruns that follow. */
void launcher_unset(struct launcher *launcher, enum setting setting);

bool launcher_has_bundles(const struct launcher *launcher);
int64_t launcher_spares(const struct launcher *launcher);
uint32_t launcher_job_id(const struct launcher *launcher);
