/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Serves systemd's sd_notify protocol on a socket for each rank, and enforces --mesh-ready and
 * --mesh-watchdog. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "plugin/agent/ranks.h"

#define DATAGRAM_MAX 4096
#define DESCRIPTORS_MAX 16

/* A rank that sends more than BURST datagrams in an interval is throttled: its socket fills up. */
#define BURST 64
#define BURST_INTERVAL (10 * MILLISECOND)
#define STATUS_INTERVAL (500 * MILLISECOND)

/* One rank's socket and deadlines. */
struct notify_socket {
    struct rank *rank;
    struct event *readable;
    struct event *throttle;
    struct event *deadline;
    struct event *status_timer;
    int64_t burst_began;
    int burst;
    int64_t since;    /* when the current timeout began */
    int64_t extended; /* no deadline comes before this */
    int64_t started;  /* identifies the incarnation; its pid changes when a supervisor reports */
    bool ready;
    bool stopping;
};

/* One datagram, parsed. */
struct notification {
    bool ready;
    bool watchdog;
    bool stopping;
    int64_t extension; /* EXTEND_TIMEOUT_USEC, or -1 */
    bool has_status;
    char status[256]; /* sanitized */
};

/* Overwrites `text`, which is lines of KEY=VALUE. Other lines and unknown keys are ignored. */
static struct notification parse_notification(char *text)
{
    struct notification parsed = {.extension = -1};

    while (text) {
        char *value = strsep(&text, "\n");
        const char *key = strsep(&value, "=");
        bool on = value && strcmp(value, "1") == 0;

        parsed.ready |= on && strcmp(key, "READY") == 0;
        parsed.watchdog |= on && strcmp(key, "WATCHDOG") == 0;
        parsed.stopping |= on && strcmp(key, "STOPPING") == 0;
        if (value && strcmp(key, "EXTEND_TIMEOUT_USEC") == 0)
            count_parse(value, 0, DURATION_MAX, &parsed.extension, NULL);
        if (value && strcmp(key, "STATUS") == 0) {
            sanitize_string(parsed.status, sizeof(parsed.status), value);
            parsed.has_status = true;
        }
    }
    return parsed;
}

static int64_t timeout_of(const struct notify_socket *notify)
{
    return settings_number(&notify->rank->agent->settings,
                           notify->ready ? SETTING_WATCHDOG : SETTING_READY);
}

static void set_status(struct notify_socket *notify)
{
    struct rank *rank = notify->rank;
    enum status status = notify->ready ? STATUS_RUNNING : STATUS_INITIALIZING;

    if (notify->stopping)
        status = STATUS_STOPPING;
    if (rank->status != status && !rank->stop_reason && !rank->ended) {
        rank->status = status;
        ranks_mark_changed(rank);
    }
}

static int64_t deadline_of(const struct notify_socket *notify)
{
    return MAX(notify->since + timeout_of(notify), notify->extended);
}

static void update_deadline(struct notify_socket *notify)
{
    if (!notify->ready && timeout_of(notify) == 0)
        notify->ready = true;

    bool timed = timeout_of(notify) && !notify->stopping;

    if (timed)
        timer_arm(notify->deadline, deadline_of(notify) - clock_steady());
    else
        event_del(notify->deadline);
    if (!timed || deadline_of(notify) > clock_steady())
        set_status(notify);
}

static void time_out(struct notify_socket *notify, const char *why)
{
    struct rank *rank = notify->rank;

    if (rank->ended || rank->stop_reason || rank->status == STATUS_TIMEOUT)
        return;
    rank->status = STATUS_TIMEOUT;
    rank->overdue = why;
    rank->overdue_after = clock_steady() - notify->since;
    ranks_mark_changed(rank);
}

/* If the timer is late, the agent was suspended or starved and so were its ranks: start again. */
static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct notify_socket *notify = arg;
    const struct agent *agent = notify->rank->agent;
    int64_t now = clock_steady();
    bool suspended = agent->paused || now - deadline_of(notify) > SECOND / 2;

    if (notify->rank->status == STATUS_TIMEOUT)
        return;
    if (suspended || agent->resumed > notify->since) {
        notify->since = suspended ? now : agent->resumed;
        update_deadline(notify);
    } else {
        time_out(notify, notify->ready ? "sent no WATCHDOG=1" : "sent no READY=1");
    }
}

static void on_status_timer(evutil_socket_t fd, short what, void *arg)
{
    ranks_mark_changed(((struct notify_socket *)arg)->rank);
}

static void apply_notification(struct notify_socket *notify, struct notification notification,
                               int64_t now)
{
    notify->ready |= notification.ready;
    notify->stopping |= notification.stopping;
    if (notification.ready || (notification.watchdog && notify->ready))
        notify->since = now;
    if (notification.extension >= 0)
        notify->extended = now + notification.extension;
    if (notification.has_status) {
        free(notify->rank->status_text);
        notify->rank->status_text = strdup(notification.status);
        timer_arm_once(notify->status_timer, STATUS_INTERVAL);
    }
    notify->rank->notified = now;
    update_deadline(notify);
}

/* Returns whether the job's user or root sent the datagram. Closing the descriptors that came with
 * it is the reply to BARRIER=1. */
static bool read_ancillary(struct msghdr *message)
{
    struct ucred sender = {.uid = (uid_t)-1};

    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
        int fds[DESCRIPTORS_MAX * 2];
        size_t size = header->cmsg_len - CMSG_LEN(0);

        if (header->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(header), sizeof(sender));
        if (header->cmsg_type != SCM_RIGHTS || size > sizeof(fds))
            continue;
        memcpy(fds, CMSG_DATA(header), size);
        for (size_t i = 0; i < size / sizeof(int); i++)
            close(fds[i]);
    }
    return sender.uid == getuid() || sender.uid == 0;
}

static void on_datagram(evutil_socket_t fd, short what, void *arg)
{
    struct notify_socket *notify = arg;
    char text[DATAGRAM_MAX + 1];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){text, DATAGRAM_MAX},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    int64_t now = clock_steady();

    if (length >= 0 && read_ancillary(&message)) {
        text[length] = '\0';
        apply_notification(notify, parse_notification(text), now);
    }
    if (now - notify->burst_began > BURST_INTERVAL) {
        notify->burst_began = now;
        notify->burst = 0;
    }
    if (++notify->burst == BURST) {
        event_del(notify->readable);
        timer_arm(notify->throttle, BURST_INTERVAL);
    }
}

static void on_throttle_end(evutil_socket_t fd, short what, void *arg)
{
    event_add(((struct notify_socket *)arg)->readable, NULL);
}

/* The socket is read only once the rank is known to have started; earlier datagrams wait in it. A
 * restarted agent cannot know whether its predecessor got READY=1, and assumes that it did. */
static void on_rank_changed(struct rank *rank)
{
    struct agent *agent = rank->agent;
    struct notify_socket *notify = &agent->notify_sockets[rank - agent->ranks];

    if (rank->started == notify->started)
        return;
    notify->ready = agent->board->agent_restarts && rank->started <= agent->started;
    notify->started = rank->started;
    notify->stopping = false;
    notify->since = clock_steady();
    notify->extended = 0;
    event_add(notify->readable, NULL);
    update_deadline(notify);
}

static void on_settings_changed(struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct notify_socket *notify = &agent->notify_sockets[i];

        if (!notify->started)
            continue;
        if (!evtimer_pending(notify->deadline, NULL) && notify->rank->status != STATUS_TIMEOUT)
            notify->since = clock_steady();
        update_deadline(notify);
    }
}

static int start_sd_notify(struct agent *agent)
{
    agent->notify_sockets = calloc(agent->rank_count, sizeof(*agent->notify_sockets));
    for (uint32_t i = 0; agent->notify_sockets && i < agent->rank_count; i++) {
        struct notify_socket *notify = &agent->notify_sockets[i];

        *notify = (struct notify_socket){
            .rank = &agent->ranks[i],
            .readable = event_new(agent->base, AGENT_FD_NOTIFY + (int)i, EV_READ | EV_PERSIST,
                                  on_datagram, notify),
            .throttle = evtimer_new(agent->base, on_throttle_end, notify),
            .deadline = evtimer_new(agent->base, on_deadline, notify),
            .status_timer = evtimer_new(agent->base, on_status_timer, notify),
        };
        if (!notify->readable || !notify->throttle || !notify->deadline || !notify->status_timer)
            return -1;
    }
    return agent->notify_sockets ? 0 : -1;
}

const struct service agent_sd_notify_service = {
    .start = start_sd_notify,
    .settings_changed = on_settings_changed,
    .rank_changed = on_rank_changed,
};
