/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/mesh/verdict.h"
#include "common/status/rankmap.h"
#include "plugin/controller/controller.h"

/* One node of an attempt. */
struct node {
    char *name;
    struct rankset ranks;
    struct peer *agent; /* NULL while it is not connected */
    bool joined;        /* its agent has connected at some time */
    bool done;          /* its agent has acknowledged the end */
    bool paused;        /* Slurm has suspended it */
    enum {
        CONTACT_GOOD,
        CONTACT_SILENT,
        CONTACT_UNTRACKED,
        CONTACT_LOST
    } contact;
    int64_t last_heard;
    int64_t clock_offset; /* add it to the agent's steady clock to get ours */
    int64_t clock_error;
};

/* What the rank map does not hold. Times are on the wall clock, and 0 until known. */
struct rank {
    uint32_t node; /* an index into `nodes` */
    uint32_t incarnation;
    pid_t pid;
    int64_t started;
    int64_t ended;
    char *progress; /* its last STATUS= text */
};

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
    bool passive; /* a mesh only through default=on: it records statuses, and does nothing else */
    struct peer *keeper;
    struct peer *launcher;
    bool keeper_awaited;   /* a keeper has opened the attempt and not closed it */
    bool launcher_awaited; /* more attempts may follow */
    json_t *earlier;       /* a summary of each attempt before this one */
    json_t *extras;        /* an object that services add to; stored and shown with the mesh */
    json_t *warnings;
    uint32_t warning_count;

    uint32_t attempt;
    uint32_t step;
    uint32_t size;
    struct rank *ranks;
    struct node *nodes;
    uint32_t node_count;
    struct rankmap *statuses;
    int64_t started; /* on the wall clock */
    int64_t ended;   /* 0 while the attempt runs */
    json_t *verdict;
    json_t *abort; /* {by, reason, exit_code}, once it is aborted */

    struct judge *judge;
    struct contact *contact;
    struct finish *finish;
    struct hangs *hangs;
    struct collectives *collectives;
};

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

/* Has the record, the Comment and the services catch up with a change. */
void mesh_touch(struct mesh *mesh);

/* Sends a message, whose reference it takes, to every connected agent. */
void mesh_broadcast(struct mesh *mesh, json_t *message);

/* Prints "mesh NAME: " and a line on srun's stderr. A warning is also kept in the record. */
void mesh_say(struct mesh *mesh, const char *format, ...) __attribute__((format(printf, 2, 3)));
void mesh_warn(struct mesh *mesh, const char *format, ...) __attribute__((format(printf, 2, 3)));
