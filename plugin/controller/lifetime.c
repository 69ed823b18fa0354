/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/lifetime.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/registry.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/controller.h"

/* At the job's end its meshes get this long to end. The last writes then get WRITE_TIMEOUT, plus
 * whatever time the meshes did not use. */
#define MESH_TIMEOUT (2 * SECOND)
#define WRITE_TIMEOUT (1500 * MILLISECOND)
#define POLL_INTERVAL (10 * MILLISECOND)

#define CHECK_FIRST SECOND
#define CHECK_MAX MINUTE
#define UNANSWERED_MAX 5

struct lifetime {
    struct controller *controller;
    int local_socket;
    pid_t owner_pid;
    struct event *check;
    int64_t check_delay;
    int unanswered;
    int answer; /* from the work queue: 0, or an errno */

    struct event *end;
    int64_t end_deadline; /* 0 while the job runs */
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

/* Ends every mesh, since Slurm kills whatever a job leaves running, and seals the record. */
static void close_all(struct lifetime *lifetime)
{
    struct controller *controller = lifetime->controller;

    controller->job_ended = true;
    while (controller->meshes) {
        struct mesh *mesh = controller->meshes;

        if (!attempt_has_ended(mesh))
            attempt_abort(mesh, ABORT_BY_SLURM, "the job ended", 0);
        attempt_end_now(mesh);
        registry_close(mesh);
    }
    SERVICES_CALL(controller, stop, controller);
    journal_seal(controller);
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
        busy = busy || !attempt_has_ended(mesh) || (mesh->srun && mesh->srun_awaited);
    if (lifetime->controller->job_ended)
        event_base_loopbreak(lifetime->controller->base);
    else if (busy && clock_steady() < lifetime->end_deadline)
        timer_arm(lifetime->end, POLL_INTERVAL);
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

/* On the work queue. */
static void run_job_check(void *arg)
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

static void end_job_check(void *arg)
{
    struct lifetime *lifetime = arg;

    lifetime->unanswered = lifetime->answer ? lifetime->unanswered + 1 : 0;
    if (lifetime->answer == ESRCH ||
        (!lifetime->owner_pid && lifetime->unanswered >= UNANSWERED_MAX &&
         !lifetime->controller->meshes))
        end_job(lifetime);
    lifetime->check_delay = MIN(2 * lifetime->check_delay, CHECK_MAX);
    timer_arm(lifetime->check, lifetime->check_delay);
}

/* A live srun shows that the job runs. Without one, Slurm is asked, ever less often. */
static void on_check(evutil_socket_t fd, short what, void *arg)
{
    struct lifetime *lifetime = arg;
    bool has_srun = false;

    for (const struct mesh *mesh = lifetime->controller->meshes; mesh; mesh = mesh->next)
        has_srun = has_srun || mesh->srun;
    if (lifetime->owner_pid && kill(lifetime->owner_pid, 0) < 0 && errno == ESRCH)
        end_job(lifetime);
    else if (has_srun)
        timer_arm(lifetime->check, lifetime->check_delay);
    else
        work_queue_add(lifetime->controller->slurm, run_job_check, end_job_check, lifetime);
}

/* A client that reports the job's end is answered by the controller's exit, which closes its
 * socket. */
static void on_local_client(evutil_socket_t fd, short what, void *arg)
{
    struct lifetime *lifetime = arg;
    const struct controller *controller = lifetime->controller;
    char request = 0;

    if (recv(fd, &request, 1, 0) == 1 && request == LOCAL_SOCKET_JOB_ENDED) {
        end_job(lifetime);
        return;
    }

    json_t *endpoint = MESSAGE_PACK(endpoint, .port = controller->port,
                                    .restarts = controller->job.identity.restarts);
    char *text = json_dumps(endpoint, JSON_COMPACT);

    if (text && request == LOCAL_SOCKET_GET_ENDPOINT)
        send(fd, text, strlen(text), MSG_NOSIGNAL);
    free(text);
    json_decref(endpoint);
    close(fd);
}

static void on_local_socket(evutil_socket_t local_socket, short what, void *arg)
{
    struct lifetime *lifetime = arg;
    int fd = accept4(local_socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0 && (!abstract_peer_is(fd, getuid()) ||
                    event_base_once(lifetime->controller->base, fd, EV_READ, on_local_client,
                                    lifetime, &(struct timeval){5, 0}) < 0))
        close(fd);
}

int lifetime_elect(struct controller *controller, pid_t owner_pid, struct error *error)
{
    struct lifetime *lifetime = controller->lifetime = must(malloc(sizeof(*lifetime)));
    const struct identity *identity = &controller->job.identity;
    struct local_socket_name name = local_socket_name(identity->cluster, identity->job);

    *lifetime =
        (struct lifetime){.controller = controller,
                          .owner_pid = owner_pid,
                          .local_socket = abstract_bind(name.text, SOCK_SEQPACKET | SOCK_NONBLOCK)};
    if (lifetime->local_socket >= 0)
        return 0;
    if (errno != EADDRINUSE)
        return error_errno(error, "cannot bind the job's local socket");
    return error_set(error, "%s", "");
}

static void mesh_closed(struct mesh *mesh)
{
    struct lifetime *lifetime = mesh->controller->lifetime;

    /* A cancel ends the meshes and leaves salloc's shell, so check the job then. */
    if ((!lifetime->owner_pid || mesh->abort.by == ABORT_BY_SLURM) &&
        evtimer_pending(lifetime->check, NULL)) {
        lifetime->check_delay = CHECK_FIRST;
        timer_arm(lifetime->check, CHECK_FIRST);
    }
}

static int start(struct controller *controller, struct error *error)
{
    struct lifetime *lifetime = controller->lifetime;
    struct event *local_socket = event_new(controller->base, lifetime->local_socket,
                                           EV_READ | EV_PERSIST, on_local_socket, lifetime);
    int pidfd = lifetime->owner_pid ? process_pidfd(lifetime->owner_pid) : -1;

    lifetime->check = must(evtimer_new(controller->base, on_check, lifetime));
    lifetime->end = must(evtimer_new(controller->base, on_end, lifetime));
    if (!local_socket || event_add(local_socket, NULL) < 0 ||
        (pidfd >= 0 &&
         event_base_once(controller->base, pidfd, EV_READ, on_owner_exit, lifetime, NULL) < 0))
        return error_errno(error, "cannot watch the job");
    lifetime->check_delay = pidfd >= 0 ? CHECK_MAX : CHECK_FIRST;
    timer_arm(lifetime->check, lifetime->check_delay);
    return 0;
}

const struct service lifetime_service = {.start = start, .mesh_closed = mesh_closed};
