/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/agent_monitor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/spawn.h"
#include "paths.h"
#include "plugin/spank/agent_signals.h"
#include "plugin/spank/thread.h"

/* Back off after this many agents in a row have died within a second. */
#define QUICK_DEATHS_MAX 10
#define SLOW_RETRY (10 * SECOND)

/* Give up after this many agents in a row have died before their first heartbeat. */
#define FAILED_STARTS_MAX (QUICK_DEATHS_MAX + 3)

#define MISSED_HEARTBEATS_MAX 4
#define HEARTBEAT_MIN (250 * MILLISECOND)

/* The time that an agent has to report the end of its step. */
#define REPORT_TIMEOUT (6 * SECOND)

#define REPLY_TIMEOUT_MS 2000
#define EXIT_TIMEOUT_MS 1000
#define JOIN_TIMEOUT_S 2
#define SLOW_POLL_MS 500
#define FAST_POLL_MS 50

struct agent_monitor {
    struct board *board;
    struct spawn_user user;
    char path[4096]; /* the job's PATH, where the sampler looks for py-spy */
    int heartbeat_ms;
    pthread_t thread;
    _Atomic uint32_t restarts;
    _Atomic pid_t task; /* the argument of a pending agent_monitor_follow, or 0 */
    pid_t agent;        /* the latest */
    int failed_starts;  /* agents started since the last heartbeat */
    struct agent_signals signals;
    int wakeup; /* our end; a socket, since the agent could make an eventfd block us */

    /* eventfds. The thread reads the first three, and writes the other two. */
    int launch_fd;
    int follow_fd;
    int shutdown_fd;
    int reply_fd;
    int exited_fd;

    _Atomic bool own_fd_table;
    uint32_t slot_count;
    int fd_count;
    int fds[]; /* the agent's */
};

enum outcome {
    OUTCOME_NOT_STARTED,
    OUTCOME_DIED,
    OUTCOME_STUCK,
    OUTCOME_FINISHED,
    OUTCOME_SHUTDOWN
};

/* The agent's pid, or 0. slurmstepd reaps all its children, so the pid may have been reused. */
static pid_t agent_pid(const struct agent_monitor *monitor)
{
    pid_t pid = monitor->agent;
    siginfo_t info;

    return pid > 0 && waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 ? pid : 0;
}

static bool is_readable(int fd, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms)) > 0;
}

static void handle_follow(struct agent_monitor *monitor)
{
    eventfd_read(monitor->follow_fd, &(eventfd_t){0});

    pid_t task = atomic_exchange(&monitor->task, 0);

    if (task)
        agent_signals_follow(&monitor->signals, task);
    agent_signals_move_agent(&monitor->signals, agent_pid(monitor), false);
    eventfd_write(monitor->reply_fd, 1);
}

enum wait_result {
    WAIT_TIMEOUT,
    WAIT_READABLE,
    WAIT_SHUTDOWN
};

/* Waits for `fd`, which may be -1. poll can be interrupted despite the signal mask, because glibc
 * signals every thread when slurmstepd changes its uid. */
static enum wait_result wait_for_fd(struct agent_monitor *monitor, int fd, int timeout_ms)
{
    for (;;) {
        struct pollfd fds[] = {{monitor->shutdown_fd, POLLIN, 0},
                               {fd, POLLIN, 0},
                               {monitor->follow_fd, POLLIN, 0},
                               {monitor->signals.proxy_fd, POLLIN, 0}};

        if (TEMP_FAILURE_RETRY(poll(fds, 4, timeout_ms)) <= 0)
            return WAIT_TIMEOUT;
        if (fds[3].revents)
            agent_signals_forward(&monitor->signals, agent_pid(monitor));
        if (fds[2].revents)
            handle_follow(monitor);
        if (fds[0].revents || fds[1].revents)
            return fds[0].revents ? WAIT_SHUTDOWN : WAIT_READABLE;
    }
}

static int poll_interval_ms(struct agent_monitor *monitor, bool must_run)
{
    if (agent_signals_move_agent(&monitor->signals, agent_pid(monitor), must_run))
        return FAST_POLL_MS;
    return !must_run && monitor->signals.proxy ? SLOW_POLL_MS : monitor->heartbeat_ms;
}

/* Sums poll's timeouts and does not read the clock, so that time during which slurmstepd was frozen
 * too does not count against the agent. */
static enum outcome watch_heartbeats(struct agent_monitor *monitor, int control)
{
    char message = AGENT_ALIVE;

    for (int silent_ms = 0; silent_ms < MISSED_HEARTBEATS_MAX * monitor->heartbeat_ms;) {
        bool must_run = message != AGENT_PAUSED;
        int wait_ms = poll_interval_ms(monitor, must_run);
        enum wait_result result = wait_for_fd(monitor, control, wait_ms);

        if (result == WAIT_TIMEOUT) {
            agent_signals_stop_or_continue(&monitor->signals, agent_pid(monitor), must_run);
            silent_ms += must_run ? wait_ms : 0;
            continue;
        }
        if (result == WAIT_SHUTDOWN)
            return OUTCOME_SHUTDOWN;
        if (recv(control, &message, 1, 0) <= 0)
            return OUTCOME_DIED;
        if (message == AGENT_DONE)
            return OUTCOME_FINISHED;
        silent_ms = 0;
        monitor->failed_starts = 0;
    }
    return OUTCOME_STUCK;
}

/* Under cgroups, Slurm sleeps for a second if it finds a process of the step still exiting. By now
 * slurmstepd has stopped reaping. */
static void await_exit(pid_t agent)
{
    int fd = process_pidfd(agent);

    if (fd < 0)
        return;
    if (is_readable(fd, EXIT_TIMEOUT_MS))
        waitpid(agent, NULL, WNOHANG);
    close(fd);
}

static enum outcome run_agent(struct agent_monitor *monitor)
{
    static char program[] = MESH_LIBEXECDIR "/smesh-agent";
    enum outcome outcome = OUTCOME_NOT_STARTED;
    int pair[2];

    monitor->failed_starts++;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return outcome;
    monitor->fds[AGENT_FD_CONTROL] = pair[1];

    pid_t pid = spawn_program(&(struct spawn){.path = program,
                                              .argv = (char *[]){program, NULL},
                                              .envp = (char *[]){monitor->path, NULL},
                                              .fds = monitor->fds,
                                              .fd_count = monitor->fd_count,
                                              .user = &monitor->user});

    monitor->fds[AGENT_FD_CONTROL] = -1;
    close(pair[1]);
    monitor->agent = pid;
    if (pid > 0)
        outcome = watch_heartbeats(monitor, pair[0]);
    if (outcome == OUTCOME_STUCK && agent_pid(monitor))
        kill(pid, SIGKILL);
    if (outcome == OUTCOME_FINISHED && agent_pid(monitor))
        await_exit(pid);
    close(pair[0]);
    return outcome;
}

static uint32_t count_slots(const struct agent_monitor *monitor, enum slot_phase phase)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < monitor->slot_count; i++)
        count += monitor->board->slots[i].phase == (int)phase;
    return count;
}

/* Waits until `time` or the last rank's exit. Also waits until some task has started: no hook
 * reports a failed launch, after which Slurm kills until the step is empty, so restarting the agent
 * then would drain the node. Returns false if the step ends first. */
static bool wait_to_restart(struct agent_monitor *monitor, int64_t time)
{
    while (count_slots(monitor, SLOT_EMPTY) == monitor->slot_count ||
           (clock_steady() < time && count_slots(monitor, SLOT_EXITED) < monitor->slot_count)) {
        if (wait_for_fd(monitor, -1, FAST_POLL_MS) == WAIT_SHUTDOWN)
            return false;
    }
    return true;
}

static void keep_agent_running(struct agent_monitor *monitor)
{
    for (int quick_deaths = 0; monitor->failed_starts < FAILED_STARTS_MAX;) {
        int64_t started = clock_steady();
        bool all_exited = count_slots(monitor, SLOT_EXITED) == monitor->slot_count;
        enum outcome outcome = run_agent(monitor);

        if (outcome == OUTCOME_FINISHED || outcome == OUTCOME_SHUTDOWN)
            return;
        if (outcome == OUTCOME_DIED)
            monitor->board->agent_killed = clock_steady();
        monitor->board->agent_restarts = ++monitor->restarts;
        quick_deaths = clock_steady() - started < SECOND ? quick_deaths + 1 : 0;

        bool slow = quick_deaths >= QUICK_DEATHS_MAX;

        if ((slow && all_exited) ||
            !wait_to_restart(monitor, slow ? clock_steady() + SLOW_RETRY : 0))
            return;
    }
}

static bool open_sockets(struct agent_monitor *monitor)
{
    const char *prefix = monitor->board->sockets;
    int *fds = monitor->fds;
    char name[96];

    if (monitor->fd_count > AGENT_FD_REQUESTS &&
        (fds[AGENT_FD_REQUESTS] = abstract_bind(prefix, SOCK_SEQPACKET | SOCK_NONBLOCK)) < 0)
        return false;
    for (int i = AGENT_FD_NOTIFY; i < monitor->fd_count; i++) {
        snprintf(name, sizeof(name), "%s/%d", prefix, i - AGENT_FD_NOTIFY);
        fds[i] = abstract_bind(name, SOCK_DGRAM | SOCK_NONBLOCK);
        if (fds[i] < 0 || setsockopt(fds[i], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0)
            return false;
    }
    return true;
}

static void *run_thread(void *arg)
{
    struct agent_monitor *monitor = arg;
    struct pollfd polls[] = {{monitor->launch_fd, POLLIN, 0}, {monitor->shutdown_fd, POLLIN, 0}};
    const int kept[] = {monitor->launch_fd,          monitor->follow_fd,
                        monitor->reply_fd,           monitor->shutdown_fd,
                        monitor->exited_fd,          monitor->fds[AGENT_FD_WAKEUP],
                        monitor->fds[AGENT_FD_BOARD]};

    monitor->own_fd_table = thread_keep_descriptors(kept, sizeof(kept) / sizeof(*kept));
    if (open_sockets(monitor) && TEMP_FAILURE_RETRY(poll(polls, 2, -1)) > 0 && polls[0].revents)
        keep_agent_running(monitor);
    agent_signals_close(&monitor->signals);
    /* A rank that writes to a closed socket gets an error, and does not block. */
    file_close_all(monitor->fds + AGENT_FD_REQUESTS,
                   (size_t)(monitor->fd_count - AGENT_FD_REQUESTS));
    eventfd_write(monitor->exited_fd, 1);
    return NULL;
}

static bool name_sockets(struct board *board)
{
    uint64_t secret = 0;
    bool generated = getrandom(&secret, sizeof(secret), GRND_NONBLOCK) > 0;

    snprintf(board->sockets, sizeof(board->sockets), "slurm-mesh/%016" PRIx64, secret);
    return generated;
}

static bool load_user(struct agent_monitor *monitor, spank_t spank)
{
    struct spawn_user *user = &monitor->user;
    gid_t *groups = NULL;
    size_t skip = (size_t)snprintf(monitor->path, sizeof(monitor->path), "PATH=");
    bool known = spank_get_item(spank, S_JOB_UID, &user->uid) == ESPANK_SUCCESS &&
                 spank_get_item(spank, S_JOB_GID, &user->gid) == ESPANK_SUCCESS &&
                 spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &user->group_count) ==
                     ESPANK_SUCCESS;

    user->groups = groups;
    spank_getenv(spank, "PATH", monitor->path + skip, (int)(sizeof(monitor->path) - skip));
    return known;
}

static void free_monitor(struct agent_monitor *monitor)
{
    const int fds[] = {monitor->wakeup,
                       monitor->fds[AGENT_FD_WAKEUP],
                       monitor->fds[AGENT_FD_BOARD],
                       monitor->launch_fd,
                       monitor->follow_fd,
                       monitor->reply_fd,
                       monitor->exited_fd,
                       monitor->shutdown_fd};

    file_close_all(fds, sizeof(fds) / sizeof(*fds));
    free(monitor);
}

struct agent_monitor *agent_monitor_create(spank_t spank, struct board *board, int board_fd,
                                           int64_t lost)
{
    int fd_count = board->passive ? AGENT_FD_REQUESTS : AGENT_FD_NOTIFY + (int)board->slot_count;
    struct agent_monitor *monitor = calloc(1, sizeof(*monitor) + (size_t)fd_count * sizeof(int));
    int64_t heartbeat = board_heartbeat(lost);
    int wakeup[] = {-1, -1};

    if (!monitor)
        return NULL;
    monitor->board = board;
    monitor->signals = AGENT_SIGNALS_INIT;
    monitor->slot_count = board->slot_count;
    monitor->heartbeat_ms = (int)(MAX(heartbeat, HEARTBEAT_MIN) / MILLISECOND);
    monitor->fd_count = fd_count;
    for (int i = 0; i < fd_count; i++)
        monitor->fds[i] = -1;
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, wakeup);
    monitor->wakeup = wakeup[0];
    monitor->fds[AGENT_FD_WAKEUP] = wakeup[1];
    monitor->fds[AGENT_FD_BOARD] = fcntl(board_fd, F_DUPFD_CLOEXEC, 0);
    monitor->shutdown_fd = eventfd(0, EFD_CLOEXEC);
    monitor->exited_fd = eventfd(0, EFD_CLOEXEC);
    monitor->launch_fd = eventfd(0, EFD_CLOEXEC);
    monitor->follow_fd = eventfd(0, EFD_CLOEXEC);
    monitor->reply_fd = eventfd(0, EFD_CLOEXEC);
    if (monitor->fds[AGENT_FD_WAKEUP] >= 0 && monitor->fds[AGENT_FD_BOARD] >= 0 &&
        monitor->shutdown_fd >= 0 && monitor->exited_fd >= 0 && monitor->launch_fd >= 0 &&
        monitor->follow_fd >= 0 && monitor->reply_fd >= 0 && load_user(monitor, spank) &&
        name_sockets(board) && thread_start(&monitor->thread, run_thread, monitor))
        return monitor;
    free_monitor(monitor);
    return NULL;
}

/* The thread does not reply while it is starting an agent. A `task` of 0 just waits for it. */
void agent_monitor_follow(struct agent_monitor *monitor, pid_t task)
{
    if (!monitor)
        return;

    struct pollfd fds[] = {{monitor->reply_fd, POLLIN, 0}, {monitor->exited_fd, POLLIN, 0}};

    monitor->task = task;
    eventfd_write(monitor->follow_fd, 1);
    if (TEMP_FAILURE_RETRY(poll(fds, 2, REPLY_TIMEOUT_MS)) > 0 && fds[0].revents)
        eventfd_read(monitor->reply_fd, &(eventfd_t){0});
}

/* With a shared descriptor table, wait for the agent's exec: a task forked during it would inherit
 * the descriptors that are meant for the agent. */
void agent_monitor_launch(struct agent_monitor *monitor)
{
    if (!monitor)
        return;
    eventfd_write(monitor->launch_fd, 1);
    if (!monitor->own_fd_table)
        agent_monitor_follow(monitor, 0);
}

void agent_monitor_wake_agent(const struct agent_monitor *monitor)
{
    if (monitor)
        send(monitor->wakeup, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The grace period ends early if the agent is restarted. Otherwise a user could hold open a step
 * that Slurm is killing, until Slurm drains the node. */
void agent_monitor_finish(struct agent_monitor *monitor, int64_t grace)
{
    if (!monitor)
        return;

    int64_t deadline = clock_steady() + grace + REPORT_TIMEOUT;
    uint32_t restarts = monitor->restarts;

    while (clock_steady() < deadline &&
           !is_readable(monitor->exited_fd, MIN(clock_poll_timeout(deadline), SLOW_POLL_MS))) {
        if (monitor->restarts != restarts)
            deadline = MIN(deadline, clock_steady() + REPORT_TIMEOUT);
    }
    eventfd_write(monitor->shutdown_fd, 1);
}

void agent_monitor_destroy(struct agent_monitor *monitor)
{
    if (!monitor)
        return;
    eventfd_write(monitor->shutdown_fd, 1);
    if (thread_join(monitor->thread, JOIN_TIMEOUT_S))
        free_monitor(monitor);
}
