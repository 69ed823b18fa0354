/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/status/rankmap.h"
#include "common/text/warnings.h"
#include "common/verdict/verdict.h"
#include "plugin/controller/controller.h"

enum contact_state {
    CONTACT_GOOD,
    CONTACT_SILENT,
    CONTACT_UNTRACKED, /* it has no agent, but nothing shows that the node is lost */
    CONTACT_LOST,
};

/* One node of an attempt. */
struct node {
    char *name;
    struct rankset ranks;
    struct peer *agent; /* NULL while it is not connected */
    bool joined;        /* its agent has connected at some time */
    bool done;          /* its agent has acknowledged the end */
    bool gave_up;       /* its slurmstepd has died, or it was cut off and stopped its ranks */
    bool paused;        /* Slurm has suspended it */
    enum contact_state contact;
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
    bool judged;     /* the judge knows of its end */
    char *progress;  /* its last STATUS= text */
};

/* At some 55 bytes a rank, the answer to `smesh status --long` then still fits in a frame. */
#define MESH_SIZE_MAX (UINT32_C(1) << 20)
#define MESH_NAME_SIZE 96
#define MESH_TOKEN_SIZE 33

/* A live mesh, with its latest attempt. */
struct mesh {
    struct controller *controller;
    struct mesh *prev, *next;
    uint32_t id;                 /* within the job, from 0 */
    char token[MESH_TOKEN_SIZE]; /* chosen by whoever opens it, so that it can be opened twice */
    char name[MESH_NAME_SIZE];
    struct settings settings;
    bool passive;  /* a mesh only through default=on: it records statuses, and does nothing else */
    bool owns_job; /* its srun or launcher made the job, and ends it */
    struct peer *keeper;
    struct peer *launcher;
    bool keeper_awaited;   /* a keeper has opened the attempt and not closed it */
    bool launcher_awaited; /* more attempts may follow */
    int64_t deserted;      /* when either was last missing, on the steady clock */
    json_t *earlier;       /* a summary of each attempt before this one */
    bool faulted;          /* something has failed, in any attempt */
    bool told_of_agent;    /* that one died */
    struct text unsaid;    /* what there was to print while no keeper was connected */
    struct warnings warnings;
    int64_t time_lost; /* from each failure to the attempt that followed it */

    uint32_t attempt;
    uint32_t step;
    uint32_t size;
    struct rank *ranks;
    struct node *nodes;
    uint32_t node_count;
    json_t *node_index; /* name -> index */
    struct rankmap *statuses;
    int64_t started; /* on the wall clock */
    int64_t ended;   /* 0 while the attempt runs */
    json_t *verdict;
    json_t *abort; /* {by, reason, exit_code}, once it is aborted */

    json_t *stops;     /* orders to stop some ranks, for agents that connect later */
    int64_t store_due; /* when the journal is to store it, or 0 */
    struct reports *reports;
    struct judge *judge;
    struct overdue *overdue;
    struct contact *contact;
    struct finish *finish;
    struct hangs *hangs;
    struct collectives *collectives;
};

/* A mesh with no attempt yet, last in the controller's list. NULL if memory ran out. */
struct mesh *mesh_create(struct controller *controller, uint32_t id, const char *token);
void mesh_destroy(struct mesh *mesh);

/* Replaces the attempt by one whose ranks are all NotExist. `layout` is {node: ranks}. The caller
 * tells the services. On failure the mesh has no attempt, and can only be destroyed. */
int mesh_lay_out(struct mesh *mesh, const json_t *layout, struct error *error);

struct mesh *mesh_find_token(const struct controller *controller, const char *token);
struct node *mesh_find_node(const struct mesh *mesh, const char *name);

/* Adds the names of the nodes in that state to `names`, with commas between, and their ranks that
 * have not ended to `ranks`. Either may be NULL. */
void mesh_gather(const struct mesh *mesh, enum contact_state state, struct text *names,
                 struct rankset *ranks);

/* Adds the names of the nodes of `ranks` to `names`, each once, with commas between. */
void mesh_name_nodes(const struct mesh *mesh, const struct rankset *ranks, struct text *names);

/* How many ranks have not ended, as far as is known. */
uint32_t mesh_live_count(const struct mesh *mesh);

/* Of the attempt: "running", "finished" or "aborted". */
const char *mesh_state(const struct mesh *mesh);

/* Microseconds since the attempt started. */
int64_t mesh_age(const struct mesh *mesh);

/* The live mesh of that name, or NULL. */
struct mesh *mesh_find(const struct controller *controller, const char *name);

/* The live mesh that request["name"] names; without a name, the only one. */
struct mesh *mesh_of_request(const struct controller *controller, const json_t *request,
                             struct error *error);

enum status mesh_status(const struct mesh *mesh, uint32_t rank);

/* Lays `changes` over the statuses, as far as each rank may follow, and tells the world. */
void mesh_apply(struct mesh *mesh, const struct rankmap *changes);

/* The same, with one value for a set of ranks. */
void mesh_mark(struct mesh *mesh, const struct rankset *ranks, const struct rankvalue *value);

/* Makes a rank Initializing again whatever it was, as a new incarnation. */
void mesh_revive(struct mesh *mesh, uint32_t rank, uint32_t incarnation);

/* Has the record, the Comment and the services catch up with a change. */
void mesh_touch(struct mesh *mesh);

/* Sends a message, whose reference it takes, to every connected agent. */
void mesh_broadcast(struct mesh *mesh, json_t *message);

/* Prints whole, harmless lines on srun's stderr. */
void mesh_print(struct mesh *mesh, const char *lines);

/* Prints "mesh NAME: " and a line on srun's stderr. A warning is also kept in the record. */
void mesh_say(struct mesh *mesh, const char *format, ...) __attribute__((format(printf, 2, 3)));
void mesh_warn(struct mesh *mesh, const char *format, ...) __attribute__((format(printf, 2, 3)));
