/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/lifetime.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "common/wire/ports.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/finish.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/registry.h"
#include "plugin/controller/stop.h"
#include "plugin/controller/work_queue.h"

/* At the job's end its meshes are given a moment to report theirs, and then the last writes,
 * which also get what the meshes have left of theirs. */
#define MESH_TIMEOUT (2 * SECOND)
#define WRITE_TIMEOUT (1500 * MILLISECOND)
#define LOOK_INTERVAL (10 * MILLISECOND)

#define ASK_FIRST SECOND
#define ASK_MAX MINUTE
#define UNANSWERED_MAX 5

struct lifetime {
    struct controller *controller;
    int local_socket;
    pid_t owner_pid;
    struct event *ask;
    int64_t ask_delay;
    int unanswered;
    int answer; /* the worker's: 0, or an errno */

    struct event *end;
    int64_t end_deadline; /* 0 while the job runs */
    bool closing;
    int writes_left;
};

static void on_written(void *arg)
{
    struct lifetime *lifetime = arg;

    if (--lifetime->writes_left == 0)
        event_base_loopbreak(lifetime->controller->base);
}

static void on_commented(bool written, void *arg)
{
    on_written(arg);
}

/* Slurm kills whatever a job leaves running. */
static void close_all(struct lifetime *lifetime)
{
    struct controller *controller = lifetime->controller;

    while (controller->meshes) {
        struct mesh *mesh = controller->meshes;

        if (!mesh->ended)
            stop_abort(mesh, "slurm", "the job ended", 0);
        finish_now(mesh, "the job ended");
        registry_close(mesh);
    }
    SERVICES_CALL(stop, controller);
    journal_seal(controller);
    lifetime->closing = true;
    lifetime->writes_left = 2;
    timer_arm(lifetime->end, MAX(lifetime->end_deadline - clock_steady(), 0) + WRITE_TIMEOUT);
    journal_flush(controller, on_written, lifetime);
    comment_flush(controller, on_commented, lifetime);
}

static void on_end(evutil_socket_t fd, short what, void *arg)
{
    struct lifetime *lifetime = arg;
    bool busy = false;

    for (const struct mesh *mesh = lifetime->controller->meshes; mesh; mesh = mesh->next)
        busy = busy || !mesh->ended || (mesh->keeper && mesh->keeper_awaited);
    if (lifetime->closing)
        event_base_loopbreak(lifetime->controller->base);
    else if (busy && clock_steady() < lifetime->end_deadline)
        timer_arm(lifetime->end, LOOK_INTERVAL);
    else
        close_all(lifetime);
}

static void end_job(struct lifetime *lifetime)
{
    if (lifetime->end_deadline)
        return;
    lifetime->end_deadline = clock_steady() + MESH_TIMEOUT;
    timer_arm(lifetime->end, 0);
}

static void on_owner_exit(evutil_socket_t fd, short what, void *arg)
{
    end_job(arg);
}

/* On the worker. */
static void run_question(void *arg)
{
    struct lifetime *lifetime = arg;
    const struct identity *ours = &lifetime->controller->job.identity;
    struct job job;
    char id[16];

    snprintf(id, sizeof(id), "%u", ours->job);
    if (job_load(&job, id, NULL) < 0)
        lifetime->answer = errno;
    else if (job.phase == JOB_IS_OVER || job.phase == JOB_IS_PENDING ||
             job.identity.restarts != ours->restarts)
        lifetime->answer = ESRCH;
    else
        lifetime->answer = 0;
}

static void end_question(void *arg)
{
    struct lifetime *lifetime = arg;

    lifetime->unanswered = lifetime->answer ? lifetime->unanswered + 1 : 0;
    if (lifetime->answer == ESRCH ||
        (!lifetime->owner_pid && lifetime->unanswered >= UNANSWERED_MAX &&
         !lifetime->controller->meshes))
        end_job(lifetime);
    lifetime->ask_delay = lifetime->ask_delay < ASK_MAX / 2 ? 2 * lifetime->ask_delay : ASK_MAX;
    timer_arm(lifetime->ask, lifetime->ask_delay);
}

/* A live srun shows that the job runs. Without one, Slurm is asked, ever less often. */
static void on_ask(evutil_socket_t fd, short what, void *arg)
{
    struct lifetime *lifetime = arg;
    bool kept = false;

    for (const struct mesh *mesh = lifetime->controller->meshes; mesh; mesh = mesh->next)
        kept = kept || mesh->keeper;
    if (lifetime->owner_pid && kill(lifetime->owner_pid, 0) < 0 && errno == ESRCH)
        end_job(lifetime);
    else if (kept ||
             work_queue_add(lifetime->controller->slurm, run_question, end_question, lifetime) < 0)
        timer_arm(lifetime->ask, lifetime->ask_delay);
}

/* A caller that asks for the end is answered by the controller's exit, which closes its socket. */
static void on_caller(evutil_socket_t fd, short what, void *arg)
{
    struct lifetime *lifetime = arg;
    const struct controller *controller = lifetime->controller;
    char question = 0;
    char answer[64];

    if (recv(fd, &question, 1, 0) == 1 && question == LOCAL_SOCKET_END) {
        end_job(lifetime);
        return;
    }

    int length = snprintf(answer, sizeof(answer), "{\"port\":%u,\"restarts\":%u}", controller->port,
                          controller->job.identity.restarts);

    if (question == LOCAL_SOCKET_WHERE)
        send(fd, answer, (size_t)length, MSG_NOSIGNAL);
    close(fd);
}

static void on_local_socket(evutil_socket_t local_socket, short what, void *arg)
{
    struct lifetime *lifetime = arg;
    int fd = accept4(local_socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0 && (!abstract_peer_is(fd, getuid()) ||
                    event_base_once(lifetime->controller->base, fd, EV_READ, on_caller, lifetime,
                                    &(struct timeval){5, 0}) < 0))
        close(fd);
}

int lifetime_elect(struct controller *controller, pid_t owner_pid, struct error *error)
{
    static struct lifetime lifetime;
    const struct identity *identity = &controller->job.identity;
    struct socket_name name = ports_local_socket(identity->cluster, identity->job);

    lifetime =
        (struct lifetime){.controller = controller,
                          .owner_pid = owner_pid,
                          .local_socket = abstract_bind(name.text, SOCK_SEQPACKET | SOCK_NONBLOCK)};
    controller->lifetime = &lifetime;
    if (lifetime.local_socket >= 0)
        return 0;
    if (errno != EADDRINUSE)
        return error_errno(error, "cannot bind the job's beacon");
    return error_set(error, "%s", "");
}

static void mesh_closed(struct mesh *mesh)
{
    struct lifetime *lifetime = mesh->controller->lifetime;

    /* A cancel ends the meshes and leaves salloc's shell, so that is the time to look. */
    if ((!lifetime->owner_pid || field_is(mesh->abort, "by", "slurm")) &&
        evtimer_pending(lifetime->ask, NULL)) {
        lifetime->ask_delay = ASK_FIRST;
        timer_arm(lifetime->ask, ASK_FIRST);
    }
}

static int start(struct controller *controller, struct error *error)
{
    struct lifetime *lifetime = controller->lifetime;
    struct event *local_socket = event_new(controller->base, lifetime->local_socket,
                                           EV_READ | EV_PERSIST, on_local_socket, lifetime);
    int owner_pid = lifetime->owner_pid ? process_watch(lifetime->owner_pid) : -1;

    lifetime->ask = evtimer_new(controller->base, on_ask, lifetime);
    lifetime->end = evtimer_new(controller->base, on_end, lifetime);
    if (!local_socket || !lifetime->ask || !lifetime->end || event_add(local_socket, NULL) < 0 ||
        (owner_pid >= 0 &&
         event_base_once(controller->base, owner_pid, EV_READ, on_owner_exit, lifetime, NULL) < 0))
        return error_errno(error, "cannot watch the job");
    lifetime->ask_delay = owner_pid >= 0 ? ASK_MAX : ASK_FIRST;
    timer_arm(lifetime->ask, lifetime->ask_delay);
    return 0;
}

const struct service lifetime_service = {.start = start, .mesh_closed = mesh_closed};
