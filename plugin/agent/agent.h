/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <event2/event.h>

#include "common/options/settings.h"
#include "common/status/status.h"
#include "plugin/proto/board.h"
#include "plugin/proto/messages.h"

/* The agent watches the ranks of one step on one node, and reports to the job's controller. It is
 * an event loop and a list of services. A file calls only those in the rows below its own, and
 * reaches the rows above through the hooks of struct service:
 *
 *     stop  respawn  sd_notify  collectives  sampler
 *     ranks  progress
 *     signals
 *     uplink  cancel
 *     stepd  tail
 *
 * Times are on the steady clock, and 0 for what has not happened. */

/* How far stop.c has got with a rank. */
enum stop_stage {
    STOP_NONE,
    STOP_REQUESTED,
    STOP_TERM_SENT,
    STOP_KILL_SENT,
};

struct rank {
    struct agent *agent;
    const struct slot *slot;
    uint32_t number; /* in the mesh */
    uint32_t incarnation;
    pid_t pid;          /* 0 until it starts */
    enum status status; /* NotExist to Stopping, or Timeout; the controller classifies exits */
    int64_t started;
    int64_t notified;    /* when it last sent an sd_notify message */
    char *status_text;   /* its last STATUS= value */
    const char *overdue; /* why it is Timeout */
    int64_t overdue_after;

    enum stop_stage stop_stage; /* also advances for a rank that had already died */
    const char *stop_reason;    /* set only if the agent signalled it while it was alive */
    bool ignored_signal;        /* it had SIG_IGN for `cancel_signal` when that arrived */

    struct event *pidfd;
    int64_t pidfd_fired; /* unlike `ended`, this is in order with the agent's own signals */
    int64_t ended;
    bool exited; /* `wait_status` is known */
    int wait_status;
    struct memory_cgroup *cgroup; /* NULL where Slurm does not confine memory */
    bool out_of_memory;

    bool dirty;         /* it has changed since the last report */
    int64_t hold_until; /* its report is delayed, in case a signal from Slurm is on its way */
};

struct agent {
    struct event_base *base;
    const struct board *board;
    const struct service *const *services; /* ends with NULL */
    struct settings settings;              /* follows `smesh update` */
    struct rank *ranks;
    uint32_t rank_count;
    int64_t started;
    bool stepd_died; /* while ranks were running */

    /* The signals that Slurm has sent the step, and when the last of each kind arrived. */
    bool paused; /* the job is suspended */
    int64_t resumed;
    int64_t continued; /* SIGCONT */
    int64_t cancelled; /* any signal that may end the step */
    int cancel_signal;
    int64_t terminated;       /* SIGCONT and then SIGTERM, by which Slurm ends a step */
    int64_t first_terminated; /* where that was repeated */
    int64_t user_signalled;   /* SIGUSR1 or SIGUSR2 */
    int user_signal;

    /* Each service's private state. */
    struct stepd *stepd;
    struct signals *signals;
    struct uplink *uplink;
    struct reporter *reporter;
    struct stop *stop;
    struct notify_socket *notify_sockets;
    struct progress *progress;
    struct sampler *sampler;
    struct collectives *collectives;
    struct respawn_slot *respawn_slots;
};

/* Handles one type of message from the controller. A malformed message never reaches it. */
struct agent_handler {
    const struct message_type *type;
    void (*handle)(struct agent *agent, const union message *message);
};

/* One part of the agent's work. Any field may be NULL. An agent may be killed and restarted at any
 * time, so a service must be able to start in mid-run. */
struct service {
    const struct agent_handler *handlers;   /* ends with {0} */
    int (*start)(struct agent *agent);      /* returns 0, or -1 with errno set */
    void (*connected)(struct agent *agent); /* to a controller, which may be a new one */
    void (*settings_changed)(struct agent *agent);
    void (*rank_changed)(struct rank *rank);
    void (*stepd_died)(struct agent *agent);
    /* The ranks must not go on, since another attempt may be running in their place. */
    void (*fence)(struct agent *agent, const char *reason, int64_t grace);
};

#define SERVICES_CALL(agent, hook, ...)                                                            \
    do {                                                                                           \
        for (const struct service *const *service = (agent)->services; *service; service++) {      \
            if ((*service)->hook)                                                                  \
                (*service)->hook(__VA_ARGS__);                                                     \
        }                                                                                          \
    } while (0)

/* Starts the services on `base`, with the descriptors that board.h lists. The agent breaks the loop
 * when its work is done. Nothing is freed then, or after a failure, since the process exits. */
struct agent *agent_start(struct event_base *base, const struct board *board, struct error *error);
