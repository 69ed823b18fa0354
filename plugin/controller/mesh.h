/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/text/warnings.h"
#include "plugin/controller/controller.h"

/* A live mesh, its nodes and ranks, and the calls that change their statuses. */

enum liveness {
    NODE_ALIVE,
    NODE_SILENT,
    NODE_UNTRACKED, /* it has no agent, but nothing shows that the node is lost */
    NODE_LOST,
};

/* One node of an attempt. Times are on the steady clock. */
struct node {
    char *name;
    struct rankset ranks;
    struct peer *agent; /* NULL while it is not connected */
    bool joined;        /* its agent has connected at some time */
    bool done;          /* its agent has reported that all its ranks have ended */
    bool awaited;       /* the attempt cannot end before its deadline without this node */
    bool lost_for_good; /* its slurmstepd has died, or it was cut off and stopped its ranks */
    bool paused;        /* Slurm has suspended it */
    bool unwatched;     /* it has had no agent since a time when no controller was listening */
    enum liveness liveness;
    int64_t last_heard;
    int64_t clock_offset; /* add it to the agent's steady clock to get ours */
    int64_t clock_error;
    int64_t clock_read; /* when those were measured, or 0 */
    int64_t probed;     /* when Slurm was last asked about it */
};

/* What the rank map does not hold. Times are on the wall clock, and 0 until known. */
struct rank {
    uint32_t node; /* an index into `nodes` */
    uint32_t incarnation;
    pid_t pid;
    int64_t started;
    int64_t ended;
    int wait_status;
    bool task_ended; /* Slurm has reaped its task, so nothing can respawn it */
    bool exit_known; /* later reports of this incarnation are ignored */
    char *progress;  /* its last STATUS= text */
};

/* An attempt moves only down this list, and may skip STOPPING. Only attempt.c changes it. */
enum attempt_state {
    ATTEMPT_NONE,
    ATTEMPT_RUNNING,    /* also after a signal from Slurm, which its ranks are free to survive */
    ATTEMPT_STOPPING,   /* we have aborted it, and wait for its nodes until a deadline */
    ATTEMPT_DRAINING,   /* its srun has exited, and agents get a moment for their last reports */
    ATTEMPT_CONCLUDING, /* the services hand in their last evidence, within one call */
    ATTEMPT_ENDED,
};

/* At some 55 bytes a rank, the answer to `smesh status --long` then still fits in a frame. */
#define MESH_SIZE_MAX (UINT32_C(1) << 20)

#define MESH_NAME_SIZE 96
#define MESH_TOKEN_SIZE 33

struct mesh {
    struct controller *controller;
    struct mesh *prev, *next;
    uint32_t id;                 /* within the job, from 0 */
    char token[MESH_TOKEN_SIZE]; /* chosen by whoever opens it, so that it can be opened twice */
    char name[MESH_NAME_SIZE];
    struct settings settings;
    bool passive;  /* a mesh only through default=on: it records statuses, and does nothing else */
    bool owns_job; /* its srun or launcher made the job, and ends it */
    struct peer *srun; /* the helper beside its srun */
    struct peer *launcher;
    bool srun_awaited;         /* srun has opened the attempt and not closed it */
    bool launcher_awaited;     /* more attempts may follow */
    int64_t disconnected;      /* when either last hung up, on the steady clock */
    json_t *earlier_attempts;  /* the view of each */
    bool faulted;              /* something has failed, in any attempt */
    bool warned_agent_restart; /* these two warnings are given once */
    bool warned_bad_report;
    struct text unprinted; /* output from while srun's helper was not connected */
    struct warnings warnings;
    int64_t time_lost; /* from each failure to the attempt that followed it */
    int64_t store_due; /* when the journal is to store it, or 0 */

    /* Its latest attempt. */
    enum attempt_state state;
    uint32_t attempt;
    uint32_t step;
    uint32_t size;
    struct rank *ranks;
    struct node *nodes;
    uint32_t node_count;
    json_t *node_index; /* name -> index */
    struct rankmap *statuses;
    int64_t started;         /* on the wall clock */
    int64_t ended;           /* likewise; 0 until then */
    struct verdict *verdict; /* or NULL; decision.c changes it */
    struct abort abort;      /* see attempt_abort */

    /* What each service keeps for the attempt: see attempt_alloc. */
    struct attempt_services {
        struct allocation *allocations;
        struct attempt_end *end;
        struct reports *reports;
        struct decision *decision;
        struct verdict_printer *printer;
        struct deadlines *deadlines;
        struct liveness_watch *liveness;
        struct hangs *hangs;
        struct stacks *stacks;
        struct sample_round *rounds;
        struct collectives *collectives;
        struct partial_stop *stops;
    } services;
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define MESH_EACH_NODE(mesh, each)                                                                 \
    for (struct node *each = (mesh)->nodes; each && each < (mesh)->nodes + (mesh)->node_count;     \
         each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A mesh with no attempt yet, last in the controller's list. */
struct mesh *mesh_create(struct controller *controller, uint32_t id, const char *token);

/* Call attempt_free before mesh_destroy and before mesh_lay_out. */
void mesh_destroy(struct mesh *mesh);

/* Replaces the nodes and ranks, which all become NotExist. `layout` is {NODE: RANKS}. After a
 * failure the mesh can only be destroyed. */
int mesh_lay_out(struct mesh *mesh, const json_t *layout, struct error *error);

/* Each returns NULL if there is none. */
struct mesh *mesh_find(const struct controller *controller, const char *name);
struct mesh *mesh_find_token(const struct controller *controller, const char *token);
struct node *mesh_find_node(const struct mesh *mesh, const char *name);

/* The live mesh that a user has named; for NULL or "", the only one. */
struct mesh *mesh_choose(const struct controller *controller, const char *name,
                         struct error *error);

/* Adds the names of the nodes in that state to `names`, with commas between, and their ranks that
 * have not ended to `ranks`, which may be NULL. */
void mesh_list_nodes(const struct mesh *mesh, enum liveness liveness, struct text *names,
                     struct rankset *ranks);

/* Adds the names of the nodes of `ranks` to `names`, each once, with commas between. */
void mesh_name_nodes(const struct mesh *mesh, const struct rankset *ranks, struct text *names);

/* How many ranks have not ended, as far as is known. */
uint32_t mesh_live_count(const struct mesh *mesh);

/* The ranks that were signalled on purpose, and those that exited 0. The caller clears the set. */
struct rankset mesh_stopped_ranks(const struct mesh *mesh);
struct rankset mesh_finished_ranks(const struct mesh *mesh);

/* Of the attempt, as users see it: "running", "finished" or "aborted". */
const char *mesh_state_name(const struct mesh *mesh);

/* The time since the attempt started. */
int64_t mesh_age(const struct mesh *mesh);

enum status mesh_status(const struct mesh *mesh, uint32_t rank);

/* Lays `changes` over the statuses, as far as status_may_follow allows for each rank. */
void mesh_apply(struct mesh *mesh, const struct rankmap *changes);

/* The same, with one value for a set of ranks. */
void mesh_mark(struct mesh *mesh, const struct rankset *ranks, const struct rankvalue *value);

/* Makes a rank Initializing again whatever it was, as a new incarnation. */
void mesh_respawn_rank(struct mesh *mesh, uint32_t rank, uint32_t incarnation);

/* Calls the services' mesh_changed, which also brings the record and the Comment up to date. */
void mesh_touch(struct mesh *mesh);

/* Sends a message, whose reference it takes, to every connected agent. */
void mesh_broadcast(struct mesh *mesh, json_t *message);

/* Prints whole, sanitized lines on srun's stderr. */
void mesh_print_lines(struct mesh *mesh, const char *lines);

/* Prints "mesh NAME: " and a line on srun's stderr. A warning is also kept in the record. */
void mesh_print(struct mesh *mesh, const char *format, ...) __attribute__((format(printf, 2, 3)));
void mesh_warn(struct mesh *mesh, const char *format, ...) __attribute__((format(printf, 2, 3)));
