/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "common/options/settings.h"
#include "common/status/status.h"
#include "plugin/proto/board.h"

/* One rank on this node. Times are on the steady clock. */
struct rank {
    struct agent *agent;
    uint32_t number; /* in the mesh */
    uint32_t incarnation;
    pid_t pid;          /* 0 until it starts */
    enum status status; /* NotExist to Stopping, or Timeout; see `ended` for the rest */
    int64_t started;
    int64_t ended;    /* 0 while its process lives */
    int64_t noticed;  /* when its pidfd told of that, which is in order with our signals; or 0 */
    int64_t notified; /* when it last sent a notify message */
    const struct slot *slot;

    bool exited; /* `wait_status` is known */
    int wait_status;
    bool ignored_signal; /* the agent's `cancel_signal`, when that came */
    char *stop_reason;   /* set once it has been signalled on purpose */
    char *progress;      /* its last STATUS= text */
    const char *overdue; /* why it is Timeout */
    int64_t overdue_after;
    bool dirty;         /* the controller has not been told */
    int64_t hold_until; /* its report waits for more evidence */
    struct event *death;
    struct oom *oom;
    bool out_of_memory;
};

/* The state of a node's agent. */
struct agent {
    struct event_base *base;
    const struct board *board;
    struct settings settings; /* follows `smesh update` */
    struct rank *ranks;
    uint32_t rank_count;
    int64_t started;
    bool paused;     /* Slurm has suspended the job */
    int64_t resumed; /* when that last ended, or 0 */

    int64_t continued; /* when Slurm last sent SIGCONT, or 0 */
    int64_t cancelled; /* when it last sent a signal that may end the step, or 0 */
    int cancel_signal;
    int64_t user_signalled; /* when Slurm last sent SIGUSR1 or SIGUSR2, or 0 */
    int user_signal;
    int64_t terminated; /* when it last began to end the step, or 0 */

    struct parent *parent;
    struct uplink *uplink;
    struct roster *roster;
    struct stopper *stopper;
    struct notifier *notifier;
    struct watcher *watcher;
    struct requests *requests;
    struct respawner *respawner;
};

/* A message from the controller. */
struct order_handler {
    const char *type;
    void (*handle)(struct agent *agent, const json_t *order);
};

/* One part of the agent's work. Any member may be NULL; the table ends with {0}. An agent may be
 * killed and started again at any time, so a service must be able to begin in mid-run. */
struct service {
    const struct order_handler *orders;
    int (*start)(struct agent *agent, struct error *error);
    void (*linked)(struct agent *agent); /* each time it reaches a controller, maybe a new one */
    void (*settings_changed)(struct agent *agent);
    void (*rank_changed)(struct rank *rank);
    bool passive_too; /* it also runs in a mesh that only records statuses */
};

/* Starts the services on `base`, with the descriptors that board.h lists. The agent breaks the loop
 * when its work is done. Nothing is freed then, or after a failure, since the process exits. */
struct agent *agent_start(struct event_base *base, const struct board *board, struct error *error);

/* Ends with NULL. */
extern const struct service *const agent_services[];

#define SERVICES_CALL(agent, hook, ...)                                                            \
    do {                                                                                           \
        for (const struct service *const *service = agent_services; *service; service++) {         \
            if ((*service)->hook && service_runs(*service, agent))                                 \
                (*service)->hook(__VA_ARGS__);                                                     \
        }                                                                                          \
    } while (0)

static inline bool service_runs(const struct service *service, const struct agent *agent)
{
    return service->passive_too || !agent->board->passive;
}
