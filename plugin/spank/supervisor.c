/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/process.h"

#define RETRY_FIRST_MS 10
#define RETRY_MAX_MS 1000
#define AGENT_TIMEOUT (10 * SECOND)
#define CANCEL_WINDOW MINUTE
#define CONTINUE_SECONDS 2
#define LEFTOVERS_MAX 4096
#define SPARED_MAX 256

struct supervisor {
    struct supervisor_shared *shared;
    struct supervisor_report report;
    int agent;   /* or -1 */
    int signals; /* a signalfd */
    int retry_ms;
    bool never_ran;    /* the command could not be exec'ed */
    int64_t cancelled; /* when Slurm last sent a signal that may end the step, or 0 */

    /* The supervisor, and processes that other plugins started, such as a container's daemons. */
    pid_t spared[SPARED_MAX];
    size_t spared_count;
};

static void send_report(const struct supervisor *supervisor)
{
    if (supervisor->agent >= 0)
        send(supervisor->agent, &supervisor->report, sizeof(supervisor->report), MSG_NOSIGNAL);
}

static void disconnect(struct supervisor *supervisor)
{
    close(supervisor->agent);
    supervisor->agent = -1;
    supervisor->retry_ms = RETRY_FIRST_MS;
}

static void connect_to_agent(struct supervisor *supervisor)
{
    int fd = abstract_connect(supervisor->shared->socket, SOCK_SEQPACKET | SOCK_NONBLOCK);

    supervisor->agent = fd;
    if (fd >= 0 && !abstract_peer_is(fd, getuid()))
        disconnect(supervisor);
    if (supervisor->retry_ms < RETRY_MAX_MS)
        supervisor->retry_ms *= 2;
    send_report(supervisor);
}

/* A program such as timeout(1) leaves the process group. Without a supervisor it would lead that
 * group as the node's first task, and stay in it. */
static bool slurm_misses_rank(const struct supervisor *supervisor)
{
    const struct supervisor_shared *shared = supervisor->shared;

    return shared->signals_only_tasks ||
           (shared->signals_only_group && getpgid(supervisor->report.pid) != getpgrp());
}

static void handle_signal(struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;

    if (info->ssi_code != SI_USER || (pid_t)info->ssi_pid != supervisor->shared->stepd)
        return;
    if (number == SIGTERM || number == SIGINT)
        supervisor->cancelled = clock_steady();
    if (!supervisor->report.ended && slurm_misses_rank(supervisor))
        kill(supervisor->report.pid, number);
}

/* Waits for a signal, a child's exit or a packet. Returns the agent's answer, or 0. */
static char wait_for_event(struct supervisor *supervisor)
{
    struct signalfd_siginfo info;
    char answer = 0;

    if (supervisor->agent < 0)
        connect_to_agent(supervisor);

    struct pollfd fds[] = {{supervisor->signals, POLLIN, 0}, {supervisor->agent, POLLIN, 0}};

    poll(fds, 2, supervisor->agent < 0 ? supervisor->retry_ms : -1);
    while (read(supervisor->signals, &info, sizeof(info)) > 0)
        handle_signal(supervisor, &info);
    if (fds[1].revents && recv(supervisor->agent, &answer, 1, 0) <= 0)
        disconnect(supervisor);
    return answer;
}

/* The rank's orphans are our children too. */
static void reap(struct supervisor *supervisor)
{
    siginfo_t info = {0};

    while (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid) {
        struct process process;
        bool is_rank = info.si_pid == supervisor->report.pid && !supervisor->report.ended;

        if (is_rank) {
            supervisor->report.ended = true;
            supervisor->shared->ranks[supervisor->report.slot].pid = 0;
            supervisor->never_ran = info.si_code == CLD_EXITED &&
                                    process_read(info.si_pid, &process) &&
                                    strcmp(process.name, SUPERVISOR_NAME) == 0;
        }
        waitpid(info.si_pid, is_rank ? &supervisor->report.wait_status : NULL, 0);
        info.si_pid = 0;
    }
}

static bool is_spared(const struct supervisor *supervisor, pid_t pid)
{
    for (size_t i = 0; i < supervisor->spared_count; i++) {
        if (supervisor->spared[i] == pid)
            return true;
    }
    return false;
}

static void kill_leftovers(const struct supervisor *supervisor)
{
    static pid_t pids[LEFTOVERS_MAX];
    size_t count = process_tree(getpid(), pids, LEFTOVERS_MAX);

    for (size_t i = 0; i < count; i++) {
        if (!is_spared(supervisor, pids[i]))
            kill(pids[i], SIGKILL);
    }
}

/* There is no back-off here, since the wait for an agent has already taken AGENT_TIMEOUT. */
static bool may_respawn_without_agent(const struct supervisor *supervisor)
{
    bool stepd_lives = kill(supervisor->shared->stepd, 0) == 0 || errno == EPERM;

    return stepd_lives && supervisor->report.incarnation < supervisor->shared->restarts &&
           !(supervisor->cancelled && clock_steady() - supervisor->cancelled < CANCEL_WINDOW);
}

/* Waits for the rank to exit. Returns whether it is to run again. */
static bool wait_for_rank(struct supervisor *supervisor)
{
    for (reap(supervisor); !supervisor->report.ended; reap(supervisor))
        wait_for_event(supervisor);
    if (supervisor->report.wait_status == 0 || supervisor->never_ran)
        return false;
    send_report(supervisor);

    int64_t last_contact = clock_steady();
    char answer = 0;

    while (!answer && clock_steady() - last_contact < AGENT_TIMEOUT) {
        bool connected = supervisor->agent >= 0;

        answer = wait_for_event(supervisor);
        if (connected)
            last_contact = clock_steady();
    }
    return answer ? answer == RESPAWN_AGAIN : may_respawn_without_agent(supervisor);
}

/* Exits with the rank's wait status, for Slurm to report. */
_Noreturn static void exit_like_rank(int wait_status)
{
    if (WIFSIGNALED(wait_status)) {
        sigset_t set;

        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(wait_status), SIG_DFL);
        sigemptyset(&set);
        sigaddset(&set, WTERMSIG(wait_status));
        sigprocmask(SIG_UNBLOCK, &set, NULL);
        kill(getpid(), WTERMSIG(wait_status));
    }
    _exit(WEXITSTATUS(wait_status));
}

/* A stopped supervisor would keep its step from ending, so a timer sends it SIGCONT. That continues
 * a process even when it is blocked. */
static void start_continue_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct timespec period = {.tv_sec = CONTINUE_SECONDS};
    timer_t timer;

    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
}

/* The child sends its own report, so that it reaches the agent before anything from the rank. */
static void report_start(struct supervisor *supervisor)
{
    struct supervisor_report *report = &supervisor->report;

    prctl(PR_SET_PTRACER, supervisor->shared->stepd);
    report->pid = getpid();
    supervisor->shared->ranks[report->slot].incarnation = report->incarnation;
    supervisor->shared->ranks[report->slot].pid = report->pid;
    send_report(supervisor);
}

int supervisor_run(struct supervisor_shared *shared, uint32_t slot)
{
    struct supervisor supervisor = {
        .shared = shared, .report.slot = slot, .agent = -1, .retry_ms = RETRY_FIRST_MS};
    sigset_t set;
    sigset_t before;

    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, &before);
    prctl(PR_SET_NAME, SUPERVISOR_NAME);
    start_continue_timer();
    supervisor.spared_count = process_tree(getpid(), supervisor.spared, SPARED_MAX);
    supervisor.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (supervisor.signals < 0)
        return -1;
    while ((supervisor.report.pid = fork()) > 0) {
        if (!wait_for_rank(&supervisor))
            exit_like_rank(supervisor.report.wait_status);
        kill_leftovers(&supervisor);
        supervisor.report = (struct supervisor_report){
            .slot = slot, .incarnation = supervisor.report.incarnation + 1};
    }
    if (supervisor.report.pid < 0)
        return -1;
    report_start(&supervisor);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return (int)supervisor.report.incarnation;
}
