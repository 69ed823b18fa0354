/* SPDX-License-Identifier: GPL-2.0-or-later */
/* systemd's notify protocol, on a socket for each rank, and the deadlines that go with it. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "plugin/agent/notice.h"
#include "plugin/agent/roster.h"

#define DESCRIPTORS_MAX 16

/* A rank that sends more than a burst has to wait for the rest, as its socket fills. */
#define BURST 64
#define BURST_INTERVAL (10 * MILLISECOND)
#define PROGRESS_INTERVAL (500 * MILLISECOND)

/* One rank's socket and deadlines. */
struct notifier {
    struct rank *rank;
    struct event *readable;
    struct event *breather;
    struct event *deadline;
    struct event *progress;
    int64_t burst_began;
    int burst;
    int64_t since;    /* the start of the time that is being measured */
    int64_t extended; /* no deadline comes before this */
    pid_t pid;        /* the incarnation that the rest is about */
    bool ready;
    bool leaving;
};

static int64_t limit_of(const struct notifier *notifier)
{
    return settings_number(&notifier->rank->agent->settings,
                           notifier->ready ? SETTING_WATCHDOG : SETTING_READY);
}

static void set_status(struct notifier *notifier)
{
    struct rank *rank = notifier->rank;
    enum status status = notifier->ready ? STATUS_RUNNING : STATUS_INITIALIZING;

    if (notifier->leaving)
        status = STATUS_STOPPING;
    if (rank->status != status && !rank->stop_reason && !rank->ended) {
        rank->status = status;
        roster_touch(rank);
    }
}

static int64_t deadline_of(const struct notifier *notifier)
{
    int64_t deadline = notifier->since + limit_of(notifier);

    return deadline > notifier->extended ? deadline : notifier->extended;
}

static void review(struct notifier *notifier)
{
    if (!notifier->ready && limit_of(notifier) == 0)
        notifier->ready = true;

    bool timed = limit_of(notifier) && !notifier->leaving;

    if (timed)
        timer_arm(notifier->deadline, deadline_of(notifier) - clock_steady());
    else
        event_del(notifier->deadline);
    if (!timed || deadline_of(notifier) > clock_steady())
        set_status(notifier);
}

static void time_out(struct notifier *notifier, const char *why)
{
    struct rank *rank = notifier->rank;

    if (rank->ended || rank->stop_reason || rank->status == STATUS_TIMEOUT)
        return;
    rank->status = STATUS_TIMEOUT;
    rank->overdue = why;
    rank->overdue_after = clock_steady() - notifier->since;
    roster_touch(rank);
}

/* An agent that is late has been suspended or starved, and its ranks with it. */
static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct notifier *notifier = arg;
    const struct agent *agent = notifier->rank->agent;
    int64_t now = clock_steady();
    bool held = agent->paused || now - deadline_of(notifier) > SECOND / 2;

    if (notifier->rank->status == STATUS_TIMEOUT)
        return;
    if (held || agent->resumed > notifier->since) {
        notifier->since = held ? now : agent->resumed;
        review(notifier);
    } else {
        time_out(notifier, notifier->ready ? "sent no WATCHDOG=1" : "sent no READY=1");
    }
}

static void on_progress(evutil_socket_t fd, short what, void *arg)
{
    roster_touch(((struct notifier *)arg)->rank);
}

static void take_notice(struct notifier *notifier, struct notice notice, int64_t now)
{
    notifier->ready |= notice.ready;
    notifier->leaving |= notice.stopping;
    if (notice.ready || (notice.watchdog && notifier->ready))
        notifier->since = now;
    if (notice.extension >= 0)
        notifier->extended = now + notice.extension;
    if (notice.has_status) {
        free(notifier->rank->progress);
        notifier->rank->progress = strdup(notice.status);
        timer_arm_once(notifier->progress, PROGRESS_INTERVAL);
    }
    notifier->rank->notified = now;
    review(notifier);
}

/* Returns whether the job's user or root sent it. Closing what was passed answers BARRIER=1. */
static bool take_ancillary(struct msghdr *message)
{
    struct ucred sender = {.uid = (uid_t)-1};

    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        int fds[DESCRIPTORS_MAX * 2];
        size_t size = part->cmsg_len - CMSG_LEN(0);

        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(part), sizeof(sender));
        if (part->cmsg_type != SCM_RIGHTS || size > sizeof(fds))
            continue;
        memcpy(fds, CMSG_DATA(part), size);
        for (size_t i = 0; i < size / sizeof(int); i++)
            close(fds[i]);
    }
    return sender.uid == getuid() || sender.uid == 0;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct notifier *notifier = arg;
    char text[NOTICE_MAX + 1];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){text, NOTICE_MAX},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    int64_t now = clock_steady();

    if (length >= 0 && take_ancillary(&message)) {
        text[length] = '\0';
        take_notice(notifier, notice_parse(text), now);
    }
    if (now - notifier->burst_began > BURST_INTERVAL) {
        notifier->burst_began = now;
        notifier->burst = 0;
    }
    if (++notifier->burst == BURST) {
        event_del(notifier->readable);
        timer_arm(notifier->breather, BURST_INTERVAL);
    }
}

static void on_breather(evutil_socket_t fd, short what, void *arg)
{
    event_add(((struct notifier *)arg)->readable, NULL);
}

/* The socket is read only once the rank is known to have started; what it sent waits there. An
 * agent that takes over cannot know whether READY=1 went to the last one, and assumes so. */
static void rank_changed(struct rank *rank)
{
    struct agent *agent = rank->agent;
    struct notifier *notifier = &agent->notifier[rank - agent->ranks];

    if (rank->pid == notifier->pid)
        return;
    notifier->ready =
        !notifier->pid && agent->board->agent_restarts && rank->started < agent->started;
    notifier->pid = rank->pid;
    notifier->leaving = false;
    notifier->since = clock_steady();
    notifier->extended = 0;
    event_add(notifier->readable, NULL);
    review(notifier);
}

static void settings_changed(struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct notifier *notifier = &agent->notifier[i];

        if (!notifier->pid)
            continue;
        if (!evtimer_pending(notifier->deadline, NULL) && notifier->rank->status != STATUS_TIMEOUT)
            notifier->since = clock_steady();
        review(notifier);
    }
}

static int start(struct agent *agent, struct error *error)
{
    agent->notifier = calloc(agent->rank_count, sizeof(*agent->notifier));
    for (uint32_t i = 0; agent->notifier && i < agent->rank_count; i++) {
        struct notifier *notifier = &agent->notifier[i];

        *notifier = (struct notifier){
            .rank = &agent->ranks[i],
            .readable = event_new(agent->base, AGENT_FD_NOTIFY + (int)i, EV_READ | EV_PERSIST,
                                  on_readable, notifier),
            .breather = evtimer_new(agent->base, on_breather, notifier),
            .deadline = evtimer_new(agent->base, on_deadline, notifier),
            .progress = evtimer_new(agent->base, on_progress, notifier),
        };
        if (!notifier->readable || !notifier->breather || !notifier->deadline ||
            !notifier->progress)
            return error_errno(error, "cannot listen to the ranks");
    }
    return agent->notifier ? 0 : error_errno(error, "cannot listen to the ranks");
}

const struct service agent_notifier_service = {
    .start = start, .settings_changed = settings_changed, .rank_changed = rank_changed};
