/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Answers the controller's `sample` messages through smesh-sampler, which runs only while samples
 * are asked for. plugin/proto/sampler.def has the protocol. */
#include <event2/buffer.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/hang/sample_set.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/spawn.h"
#include "common/os/timer.h"
#include "paths.h"
#include "plugin/agent/progress.h"
#include "plugin/agent/uplink.h"

#define SAMPLER_PATH MESH_LIBEXECDIR "/smesh-sampler"
#define REPLY_MAX (16 << 20)
#define REPLY_TIMEOUT (2 * MINUTE)
#define REAP_TIMEOUT (100 * MILLISECOND)
#define SHORTEST_IDLE_TIMEOUT (3 * SECOND)

/* How long an abort's signals may be delayed for the last samples. */
#define URGENT_TIMEOUT (500 * MILLISECOND)

struct sampler {
    struct agent *agent;
    struct event *timer; /* ends a sampler that is stuck, or no longer needed */
    struct evbuffer *input;

    pid_t pid;      /* 0 while none runs */
    pid_t unreaped; /* a sampler that was killed and has not exited yet, or 0 */
    int fd;
    struct event *readable;
    unsigned open_rounds;
    bool verdict_near; /* the last round asked for stacks to show */
};

/* Takes the reference. */
static void send_result(struct sampler *sampler, json_t *message)
{
    /* Before a verdict, the controller must know of any progress up to now. */
    if (sampler->verdict_near)
        progress_check(sampler->agent);
    uplink_send(sampler->agent, message);
}

static void send_error(struct sampler *sampler, const char *text)
{
    send_result(sampler, MESSAGE_PACK(samples, .error = text));
}

/* The wait is bounded, since the sampler may be stuck on a dead file system. */
static bool reap(struct sampler *sampler)
{
    if (sampler->unreaped &&
        spawn_wait(sampler->unreaped, clock_steady() + REAP_TIMEOUT, NULL) == 0)
        return false;
    sampler->unreaped = 0;
    return true;
}

static void end_sampler(struct sampler *sampler)
{
    unsigned unanswered = sampler->open_rounds;

    event_del(sampler->timer);
    timer_free(sampler->readable);
    close(sampler->fd);
    evbuffer_drain(sampler->input, evbuffer_get_length(sampler->input));
    kill(sampler->pid, SIGKILL);

    sampler->unreaped = sampler->pid;
    reap(sampler);
    sampler->pid = 0;
    sampler->open_rounds = 0;
    if (unanswered > 0)
        send_error(sampler, "the sampler ended without an answer");
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    end_sampler(arg);
}

/* An idle sampler must outlast the gap between two rounds, since it holds the last samples. */
static void set_timer(struct sampler *sampler)
{
    int64_t idle_timeout = settings_number(&sampler->agent->settings, SETTING_HANG) / 4;

    timer_arm(sampler->timer,
              sampler->open_rounds ? REPLY_TIMEOUT : MAX(idle_timeout, SHORTEST_IDLE_TIMEOUT));
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct sampler *sampler = arg;

    if (evbuffer_read(sampler->input, fd, -1) <= 0 ||
        evbuffer_get_length(sampler->input) > REPLY_MAX) {
        end_sampler(sampler);
        return;
    }
    for (char *line; (line = evbuffer_readln(sampler->input, NULL, EVBUFFER_EOL_LF));) {
        json_t *set = json_loads(line, 0, NULL);
        struct msg_sampler_reply reply;

        free(line);
        if (MESSAGE_UNPACK(sampler_reply, set, &reply, NULL) < 0) {
            json_decref(set);
            end_sampler(sampler);
            return;
        }
        sampler->open_rounds -= sampler->open_rounds > 0;
        set_timer(sampler);
        send_result(sampler, MESSAGE_PACK(samples, .round = reply.round, .set = set));
    }
}

static int start_sampler(struct sampler *sampler)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;

    pid_t pid = spawn_program(&(struct spawn){
        .path = SAMPLER_PATH,
        .argv = (char *[]){"smesh-sampler", NULL},
        .envp = environ,
        .fds = (int[]){ends[1], ends[1], -1},
        .fd_count = 3,
    });

    file_close(ends[1]);
    if (pid < 0) {
        file_close(ends[0]);
        return -1;
    }
    sampler->pid = pid;
    sampler->fd = ends[0];
    sampler->readable =
        event_new(sampler->agent->base, ends[0], EV_READ | EV_PERSIST, on_readable, sampler);
    if (sampler->readable)
        event_add(sampler->readable, NULL);
    return 0;
}

static bool send_request(const struct sampler *sampler, const struct msg_sample *sample)
{
    const struct agent *agent = sampler->agent;
    json_t *ranks = json_array();

    for (const struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        if (rank->pid > 0 && !rank->ended)
            json_array_append_new(ranks, json_pack("[Ii]", (json_int_t)rank->number, rank->pid));
    }

    json_t *request =
        MESSAGE_PACK(sampler_request, .round = sample->round, .detail = sample->detail,
                     .limit = settings_number(&agent->settings, SETTING_HANG),
                     .gentle = sample->gentle, .ranks = ranks);
    char *line = json_dumps(request, JSON_COMPACT);
    size_t size = line ? strlen(line) + 1 : 0;

    if (line)
        line[size - 1] = '\n';

    bool sent = line && send(sampler->fd, line, size, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;

    free(line);
    json_decref(request);
    return sent;
}

/* Blocks the event loop, so that a `stop_ranks` that follows waits for the samples. */
static void wait_for_replies(struct sampler *sampler)
{
    int64_t deadline = clock_steady() + URGENT_TIMEOUT;

    while (sampler->open_rounds > 0 && poll(&(struct pollfd){.fd = sampler->fd, .events = POLLIN},
                                            1, clock_poll_timeout(deadline)) > 0)
        on_readable(sampler->fd, EV_READ, sampler);
}

static void handle_sample(struct agent *agent, const union message *message)
{
    struct sampler *sampler = agent->sampler;
    struct error error;

    sampler->verdict_near = message->sample.detail != DETAIL_MOTION;
    /* Another sampler would get stuck in the same place, and they would pile up. */
    if (!reap(sampler)) {
        send_error(sampler, "the last sampler is stuck in the kernel");
        return;
    }
    if (!sampler->pid && start_sampler(sampler) < 0) {
        error_errno(&error, "cannot start " SAMPLER_PATH);
        send_error(sampler, error.text);
        return;
    }
    if (++sampler->open_rounds == 1)
        set_timer(sampler);
    if (!send_request(sampler, &message->sample))
        end_sampler(sampler);
    if (message->sample.urgent)
        wait_for_replies(sampler);
}

static int start(struct agent *agent)
{
    struct sampler *sampler = agent->sampler = calloc(1, sizeof(*sampler));

    if (!sampler)
        return -1;
    sampler->agent = agent;
    sampler->timer = evtimer_new(agent->base, on_timer, sampler);
    sampler->input = evbuffer_new();
    return sampler->timer && sampler->input ? 0 : -1;
}

const struct service agent_sampler_service = {
    .handlers = (const struct agent_handler[]){{&msg_sample, handle_sample}, {0}},
    .start = start,
};
