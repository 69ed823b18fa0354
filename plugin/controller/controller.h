/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <unistd.h>

#include <event2/event.h>

#include "common/options/site.h"
#include "common/status/rankmap.h"
#include "common/verdict/evidence.h"
#include "plugin/proto/messages.h"
#include "plugin/slurm/job.h"

/* A job's controller is an event loop and a list of services, which controller.c holds. A file
 * calls only the files below it (docs/architecture.md has the layers), and reaches those above it
 * through the services' hooks. All state is touched on the event loop alone. */
struct controller {
    struct event_base *base;
    const struct service *const *services; /* ends with NULL */
    struct job job;
    struct site site;
    struct settings settings; /* the job's own: those that are `of_job` */
    bool single_srun;         /* srun made the job, which ends with its mesh */
    bool job_ended;
    struct mesh *meshes; /* the live ones, oldest first: a utlist */
    uint32_t mesh_count; /* the next mesh's id */
    int64_t epoch;       /* one more than that of the job's last controller */
    int64_t last_round;  /* the id of the latest round of samples */
    uint16_t port;
    struct work_queue *slurm; /* for calls of libslurm */

    /* What each service keeps for the job. */
    struct server *server;
    struct registry *registry;
    struct journal *journal;
    struct comment *comment;
    struct lifetime *lifetime;
    struct pool *pool;
    struct job_ttl *job_ttl;
    struct goodbye *goodbyes; /* that wait for the end of this turn of the loop */
};

/* Starts all services, and takes over the meshes that an earlier controller left. The controller
 * then runs on `base`, and breaks its loop when the job has ended or another has replaced it. It is
 * never freed. `owner_pid` is the process that ends with the job, or 0. On failure it returns NULL,
 * with an empty error message if the job already has a controller on this host. */
struct controller *controller_start(struct event_base *base, const char *job, pid_t owner_pid,
                                    struct error *error);

struct peer;
struct node;

/* A request from a client. Returns a new reply object, or NULL with `error` filled in, or
 * REPLY_LATER if it will call peer_reply. A peer has one request open at a time. */
struct request_handler {
    const struct message_type *type;
    json_t *(*handle)(struct controller *controller, struct peer *peer,
                      const union message *message, struct error *error);
};

#define REPLY_LATER json_null()

/* A message from an agent. It goes to every service that handles its type, and has no reply. */
struct report_handler {
    const struct message_type *type;
    void (*handle)(struct mesh *mesh, struct node *node, const union message *message);
};

/* One part of the controller's work. Any member may be NULL; tables end with {0}. */
struct service {
    const struct request_handler *requests;
    const struct report_handler *reports;
    int (*start)(struct controller *controller, struct error *error);
    void (*stop)(struct controller *controller);
    void (*peer_gone)(struct controller *controller, struct peer *peer);
    void (*bad_report)(struct mesh *mesh, struct node *node, const struct error *error);

    /* The life of an attempt, in this order. */
    int (*attempt_admit)(const struct mesh *mesh, struct error *error); /* -1 refuses it */
    void (*attempt_began)(struct mesh *mesh);    /* also when it is restored from the record */
    void (*attempt_aborted)(struct mesh *mesh);  /* and again if the user takes the abort over */
    void (*attempt_flush)(struct mesh *mesh);    /* report any evidence that is being held back */
    void (*attempt_conclude)(struct mesh *mesh); /* the statuses are final */
    void (*attempt_ended)(struct mesh *mesh);
    void (*attempt_freed)(struct mesh *mesh); /* before the next one begins, or the mesh is freed */

    void (*evidence)(struct mesh *mesh, const struct evidence *evidence);
    void (*culprit_wanted)(struct mesh *mesh); /* it may be among the living ranks */

    void (*ranks_changed)(struct mesh *mesh, const struct rankset *ranks,
                          const struct rankvalue *value);
    void (*mesh_changed)(struct mesh *mesh); /* its statuses, verdict or settings */
    void (*mesh_warned)(struct mesh *mesh, const char *warning);
    void (*mesh_closed)(struct mesh *mesh); /* just before it is freed */

    void (*node_joined)(struct mesh *mesh, struct node *node);  /* each time its agent connects */
    void (*node_changed)(struct mesh *mesh, struct node *node); /* it is done, paused or resumed */
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define SERVICES_EACH(controller, each)                                                            \
    for (const struct service *const *each##_slot = (controller)->services, *each;                 \
         (each = *each##_slot); each##_slot++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define SERVICES_CALL(controller, hook, ...)                                                       \
    do {                                                                                           \
        SERVICES_EACH(controller, called) {                                                        \
            if (called->hook)                                                                      \
                called->hook(__VA_ARGS__);                                                         \
        }                                                                                          \
    } while (0)

/* For small allocations that a service cannot do without. If one fails the controller exits, and
 * the next one takes over from the record. */
static inline void *must(void *allocated)
{
    if (!allocated)
        _exit(1);
    return allocated;
}
