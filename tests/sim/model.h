/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/options/settings.h"
#include "common/status/rankset.h"
#include "common/status/status.h"
#include "common/text/text.h"
#include "plugin/proto/board.h"
#include "tests/sim/job.h"

/* The scripted side of a history: runs, their steps and ranks, and leases. These structures hold
 * what has really happened, against which invariants.c checks what the product does and stores. */

#define SIM_RANKS_MAX 12
#define SIM_ATTEMPTS_MAX 8
#define SIM_TOKEN_SIZE 33

/* What each rank does by itself. With {0} it works for ever, and dies of any signal. */
struct sim_program {
    int64_t run_time; /* after this much work it exits with 0 */
    bool notifies;    /* it sends READY=1, and WATCHDOG=1 while it works */
    enum {
        SIGNAL_KILLS,
        SIGNAL_IS_IGNORED,
        SIGNAL_IS_HANDLED, /* and it works on */
        SIGNAL_MAKES_IT_EXIT,
    } on_signal;
    int64_t exit_delay;
    int exit_code;
    enum {
        PEER_IS_NOT_NEEDED,
        PEER_FAILURE_SPREADS, /* it exits with "Connection closed by peer" */
        PEER_IS_AWAITED,      /* it blocks for ever */
    } on_peer_failure;
};

struct sim_rank {
    struct sim_step *step;
    struct sim_stepd *stepd;
    uint32_t number;
    uint32_t incarnation;
    struct slot *slot;
    struct sim_socket *notify_socket;
    struct sim_process *process;    /* the latest incarnation; NULL until it starts */
    struct sim_process *supervisor; /* under `respawn` */
    struct sim_socket *to_agent;    /* the supervisor's connection, or NULL */
    struct sim_timer agent_reply;
    void (*on_task_exit)(struct sim_rank *rank, int wait_status);

    int pending_signal;
    bool signalled_by_slurm;
    bool failed; /* in some incarnation, and not through a signal of Slurm or the agent */

    enum status stored_status; /* by the latest event */
};

/* A step on one node. */
struct sim_stepd {
    struct sim_step *step;
    struct sim_host *host;
    struct sim_process *process;
    struct sim_process *agent;
    const struct sim_process *last_controller; /* when its agent had finished */
    struct board *board;
    struct sim_socket *bell;
    struct sim_socket *requests;
    bool reported;      /* the record has had a status from its agent */
    bool misses_outage; /* its agent was killed during an outage, or was connecting at its start */
    int64_t agent_away_until; /* the successor of a killed agent may not have connected */
    bool ended;               /* srun has stopped waiting for it */
};

/* One attempt of a run. */
struct sim_step {
    struct sim_run *run;
    uint32_t id;
    uint32_t attempt;
    struct sim_rank ranks[SIM_RANKS_MAX];
    uint32_t size;
    struct sim_stepd stepds[SIM_NODES];
    uint32_t node_count;
    uint32_t devices; /* a bit for each CPU and GPU of its lease */
    void (*on_end)(struct sim_step *step, int exit_code);

    struct sim_rank *straggler; /* the rank that the others wait for, or NULL */

    int64_t launched; /* 0 until then */
    bool ended;
    bool cancelled;     /* Slurm has signalled it */
    bool failed;        /* one of its ranks has */
    bool stalled;       /* one of its ranks has stopped making progress */
    bool lost_node;     /* one of its nodes has been out of reach for long enough to be doubted */
    bool agent_killed;  /* other than by Slurm, after Slurm has signalled the step */
    pid_t killed_under; /* the latest controller when Slurm's SIGKILL came, or 0 */
    bool slow_launch;   /* some node has taken over 5 s */
    bool closed;        /* its mesh is stored as closed */
    int64_t outage;     /* for how long its nodes have been, in all */

    bool verdict_stored;   /* and not withdrawn since */
    pid_t verdict_printer; /* likewise: the controller that had srun print one, or 0 */
    pid_t verdict_owner;   /* the controller that stored one first */
    bool abort_stored;     /* in its mesh's document */
    pid_t abort_owner;     /* the controller that has stored the event of its abort, or 0 */
};

/* A lease that stands alone, from `smesh lease acquire`. */
struct sim_lease {
    struct sim_lease *next;
    struct sim_session *session;
    struct sim_timer wait; /* armed while it waits to ask again */
    char token[SIM_TOKEN_SIZE];
    const char *bundles;
    int64_t ttl;
    char id[SIM_TOKEN_SIZE]; /* "" until it is granted */
    uint32_t devices;
    int64_t asked;      /* when the last request was sent */
    int64_t safe_until; /* it cannot have expired, or been released, before this */
};

/* The command line of an srun. */
struct sim_srun {
    const char *options; /* "lost=3s on-failure=abort" for --mesh-lost=3s and so on */
    uint32_t nodes;      /* the first so many that are up; 1 by default */
    uint32_t ranks;      /* one on each node by default */
    bool cyclic;
    bool owns_job;
    const struct sim_lease *lease; /* to run on */
    struct sim_program program;
};

/* One srun, with its launcher if it has one. Its mesh is named "m0", "m1" and so on. */
struct sim_run {
    struct sim_run *next;
    struct sim_srun srun;
    char name[16];
    char token[SIM_TOKEN_SIZE];
    struct settings settings;
    struct sim_step *steps[SIM_ATTEMPTS_MAX];
    uint32_t step_count;
    struct sim_session *helper; /* of the latest step */
    struct sim_session *launcher;
    struct sim_timer lease_wait; /* armed while the launcher waits for its lease */
    bool avoids[SIM_NODES];      /* those that an attempt has lost */

    bool cancelled; /* by scancel or Ctrl-C, so no attempt follows */
    bool stopped_by_user;
    struct rankset stopped_ranks; /* by `smesh stop --ranks` */
    bool ended;
    int exit_code;
    struct text printed; /* on srun's stderr */
    json_t *stored;      /* its mesh's document in the record, or NULL */
};

/* The newest first. */
extern struct sim_run *sim_runs;
extern struct sim_lease *sim_leases;

static inline bool sim_is_alive(const struct sim_process *process)
{
    return process && !process->dead;
}

/* The latest attempt, or NULL. */
static inline struct sim_step *sim_step_of(const struct sim_run *run)
{
    return run->step_count ? run->steps[run->step_count - 1] : NULL;
}
