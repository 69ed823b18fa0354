/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <unistd.h>

#include "common/options/site.h"
#include "plugin/slurm/job.h"

enum policy_index {
    POLICY_IGNORE,
    POLICY_WARN,
    POLICY_ABORT,
    POLICY_RESTART,
    POLICY_RESPAWN
};

/* The state of a job's controller. It is touched on the event loop alone. */
struct controller {
    struct event_base *base;
    struct job job;
    struct site site;
    struct settings settings; /* the job's own: those that are `of_job` */
    bool lone;                /* the job is one srun's, and ends with its mesh */
    struct mesh *meshes;      /* the live ones, oldest first: a utlist */
    uint32_t mesh_count;      /* the next mesh's id */
    int64_t epoch;            /* one more than that of the job's last controller */
    uint16_t port;
    struct work_queue *slurm; /* for calls of libslurm */

    struct server *server;
    struct registry *registry;
    struct journal *journal;
    struct comment *comment;
    struct lifetime *lifetime;
    struct leasing *leasing;
    struct expiry *expiry;
};

struct peer;
struct node;

/* A request from a client. Returns a new reply object, or NULL with `error` filled in, or
 * REPLY_LATER if it will call peer_reply. A peer has one request open at a time. */
struct request_handler {
    const char *type;
    json_t *(*handle)(struct controller *controller, struct peer *peer, const json_t *request,
                      struct error *error);
};

#define REPLY_LATER json_null()

/* A message from an agent. It has no reply. */
struct report_handler {
    const char *type;
    void (*handle)(struct mesh *mesh, struct node *node, const json_t *report);
};

/* One part of the controller's work. Any member may be NULL; tables end with {0}. */
struct service {
    const struct request_handler *requests;
    const struct report_handler *reports;
    int (*start)(struct controller *controller, struct error *error);
    void (*stop)(struct controller *controller);
    void (*attempt_began)(struct mesh *mesh); /* also when it is restored from the record */
    void (*attempt_ended)(struct mesh *mesh);
    void (*attempt_freed)(struct mesh *mesh); /* before the next one begins, or the mesh is freed */
    void (*mesh_changed)(struct mesh *mesh);  /* its statuses or settings */
    void (*mesh_closed)(struct mesh *mesh);   /* just before it is freed */
    void (*node_joined)(struct mesh *mesh, struct node *node);  /* each time its agent connects */
    void (*node_changed)(struct mesh *mesh, struct node *node); /* it is done, paused or resumed */
    void (*peer_gone)(struct controller *controller, struct peer *peer);
};

/* For small allocations that a service cannot do without. If one fails the controller ends, and the
 * next one takes over from the record. */
static inline void *must(void *allocated)
{
    if (!allocated)
        _exit(1);
    return allocated;
}

/* Ends with NULL. */
extern const struct service *const services[];

#define SERVICES_CALL(hook, ...)                                                                   \
    do {                                                                                           \
        for (const struct service *const *service = services; *service; service++) {               \
            if ((*service)->hook)                                                                  \
                (*service)->hook(__VA_ARGS__);                                                     \
        }                                                                                          \
    } while (0)
