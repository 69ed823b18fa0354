/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/sampling.h"

#include <errno.h>
#include <event2/buffer.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "paths.h"

#define SAMPLER MESH_LIBEXECDIR "/smesh-sampler"
#define ANSWER_MAX (16 << 20)
#define ANSWER_TIMEOUT (2 * MINUTE)
#define REAP_TIMEOUT (100 * MILLISECOND)
#define LINGER_LEAST (3 * SECOND)

struct sampling {
    struct agent *agent;
    sampling_listener *listener;
    struct event *timer; /* ends a sampler that is stuck, or no longer needed */
    struct evbuffer *input;

    pid_t pid;   /* 0 while none runs */
    pid_t dying; /* one that was killed and has not ended yet, or 0 */
    int fd;
    struct event *readable;
    unsigned open_rounds;
};

static void fail(struct sampling *sampling, const char *what, const char *why)
{
    sampling->listener(sampling->agent, json_pack("{ss++}", "error", what, *why ? ": " : "", why));
}

/* One that is stuck on a dead file system must not take the agent with it. */
static bool reap(struct sampling *sampling)
{
    int64_t deadline = clock_steady() + REAP_TIMEOUT;

    while (sampling->dying && waitpid(sampling->dying, NULL, WNOHANG) == 0) {
        if (clock_steady() >= deadline)
            return false;
        usleep(MILLISECOND);
    }
    sampling->dying = 0;
    return true;
}

static void end_sampler(struct sampling *sampling)
{
    unsigned unanswered = sampling->open_rounds;

    event_del(sampling->timer);
    timer_free(sampling->readable);
    close(sampling->fd);
    evbuffer_drain(sampling->input, evbuffer_get_length(sampling->input));
    kill(sampling->pid, SIGKILL);

    sampling->dying = sampling->pid;
    reap(sampling);
    sampling->pid = 0;
    sampling->open_rounds = 0;
    if (unanswered > 0)
        fail(sampling, "the sampler ended without an answer", "");
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    end_sampler(arg);
}

/* An idle sampler outlasts the time between two rounds, since it holds the earlier samples. */
static void set_timer(struct sampling *sampling)
{
    int64_t linger = settings_number(&sampling->agent->settings, SETTING_HANG) / 4;

    timer_arm(sampling->timer, sampling->open_rounds ? ANSWER_TIMEOUT : MAX(linger, LINGER_LEAST));
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct sampling *sampling = arg;

    if (evbuffer_read(sampling->input, fd, -1) <= 0 ||
        evbuffer_get_length(sampling->input) > ANSWER_MAX) {
        end_sampler(sampling);
        return;
    }
    for (char *line; (line = evbuffer_readln(sampling->input, NULL, EVBUFFER_EOL_LF)); free(line)) {
        json_t *survey = json_loads(line, 0, NULL);

        sampling->open_rounds -= sampling->open_rounds > 0;
        set_timer(sampling);
        sampling->listener(sampling->agent,
                           json_pack("{sI so?}", "round", (json_int_t)field_number(survey, "round"),
                                     "survey", survey));
    }
}

static int start_sampler(struct sampling *sampling)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;

    pid_t pid = spawn_program(&(struct spawn){
        .path = SAMPLER,
        .argv = (char *[]){"smesh-sampler", NULL},
        .envp = environ,
        .fds = (int[]){ends[1], ends[1], -1},
        .fd_count = 3,
    });
    int cause = errno;

    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        errno = cause;
        return -1;
    }
    sampling->pid = pid;
    sampling->fd = ends[0];
    sampling->readable =
        event_new(sampling->agent->base, ends[0], EV_READ | EV_PERSIST, on_readable, sampling);
    if (sampling->readable)
        event_add(sampling->readable, NULL);
    return 0;
}

struct sampling *sampling_create(struct agent *agent, sampling_listener *listener)
{
    struct sampling *sampling = calloc(1, sizeof(*sampling));

    if (!sampling)
        return NULL;
    sampling->agent = agent;
    sampling->listener = listener;
    sampling->timer = evtimer_new(agent->base, on_timer, sampling);
    sampling->input = sampling->timer ? evbuffer_new() : NULL;
    if (sampling->input)
        return sampling;
    timer_free(sampling->timer);
    free(sampling);
    return NULL;
}

static void write_request(const struct agent *agent, const json_t *order, struct text *line)
{
    const char *comma = "";

    text_add(line, "{\"round\":%lld,\"detail\":%d,\"limit\":%lld,\"gentle\":%s,\"ranks\":[",
             (long long)field_number(order, "round"), (int)field_number(order, "detail"),
             (long long)settings_number(&agent->settings, SETTING_HANG),
             field_flag(order, "gentle") ? "true" : "false");
    for (const struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        if (rank->pid > 0 && !rank->ended) {
            text_add(line, "%s[%u,%d]", comma, rank->number, rank->pid);
            comma = ",";
        }
    }
    text_add(line, "]}\n");
}

void sampling_ask(struct sampling *sampling, const json_t *order)
{
    struct text line = {0};

    /* The next would get stuck in the same place, and they would pile up. */
    if (!reap(sampling)) {
        fail(sampling, "the last sampler is stuck in the kernel", "");
        return;
    }
    if (!sampling->pid && start_sampler(sampling) < 0) {
        fail(sampling, "cannot start " SAMPLER, strerror(errno));
        return;
    }
    write_request(sampling->agent, order, &line);
    if (++sampling->open_rounds == 1)
        set_timer(sampling);
    if (line.failed || send(sampling->fd, line.data, line.length, MSG_DONTWAIT | MSG_NOSIGNAL) !=
                           (ssize_t)line.length)
        end_sampler(sampling);
    text_clear(&line);
}

void sampling_await(struct sampling *sampling, int64_t timeout)
{
    int64_t deadline = clock_steady() + timeout;

    while (sampling->open_rounds > 0 && poll(&(struct pollfd){.fd = sampling->fd, .events = POLLIN},
                                             1, clock_poll_timeout(deadline)) > 0)
        on_readable(sampling->fd, EV_READ, sampling);
}
