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
#define RETRY_MOST_MS 1000
#define AGENT_TIMEOUT (10 * SECOND)
#define CANCEL_MEMORY MINUTE
#define WAKE_SECONDS 2
#define LEFTOVERS_MAX 4096
#define ELDERS_MAX 256

struct supervisor {
    struct supervision *shared;
    struct life life;
    int agent;   /* or -1 */
    int signals; /* a signalfd */
    int retry_ms;
    bool never_ran;    /* the command could not be exec'ed */
    int64_t cancelled; /* when Slurm last sent a signal that may end the step, or 0 */

    /* Itself, and what other plugins had started from the task, such as a container's daemons. */
    pid_t elders[ELDERS_MAX];
    size_t elder_count;
};

static void tell(const struct supervisor *supervisor)
{
    if (supervisor->agent >= 0)
        send(supervisor->agent, &supervisor->life, sizeof(supervisor->life), MSG_NOSIGNAL);
}

static void hang_up(struct supervisor *supervisor)
{
    close(supervisor->agent);
    supervisor->agent = -1;
    supervisor->retry_ms = RETRY_FIRST_MS;
}

static void call_agent(struct supervisor *supervisor)
{
    int fd = abstract_connect(supervisor->shared->socket, SOCK_SEQPACKET | SOCK_NONBLOCK);

    supervisor->agent = fd;
    if (fd >= 0 && !abstract_peer_is(fd, getuid()))
        hang_up(supervisor);
    if (supervisor->retry_ms < RETRY_MOST_MS)
        supervisor->retry_ms *= 2;
    tell(supervisor);
}

/* A program such as timeout(1) leaves the group, which as a node's first task it could not. */
static bool slurm_misses_rank(const struct supervisor *supervisor)
{
    const struct supervision *shared = supervisor->shared;

    return shared->signals_only_tasks ||
           (shared->signals_only_group && getpgid(supervisor->life.pid) != getpgrp());
}

static void take_signal(struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;

    if (info->ssi_code != SI_USER || (pid_t)info->ssi_pid != supervisor->shared->stepd)
        return;
    if (number == SIGTERM || number == SIGINT)
        supervisor->cancelled = clock_steady();
    if (!supervisor->life.ended && slurm_misses_rank(supervisor))
        kill(supervisor->life.pid, number);
}

/* Waits for a signal, the end of a child, or the agent. Returns the agent's answer, or 0. */
static char await_news(struct supervisor *supervisor)
{
    struct signalfd_siginfo info;
    char answer = 0;

    if (supervisor->agent < 0)
        call_agent(supervisor);

    struct pollfd fds[] = {{supervisor->signals, POLLIN, 0}, {supervisor->agent, POLLIN, 0}};

    poll(fds, 2, supervisor->agent < 0 ? supervisor->retry_ms : -1);
    while (read(supervisor->signals, &info, sizeof(info)) > 0)
        take_signal(supervisor, &info);
    if (fds[1].revents && recv(supervisor->agent, &answer, 1, 0) <= 0)
        hang_up(supervisor);
    return answer;
}

/* The rank's orphans are our children too. */
static void reap(struct supervisor *supervisor)
{
    siginfo_t info = {0};

    while (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid) {
        struct process process;
        bool is_rank = info.si_pid == supervisor->life.pid && !supervisor->life.ended;

        if (is_rank) {
            supervisor->life.ended = true;
            supervisor->shared->ranks[supervisor->life.slot].pid = 0;
            supervisor->never_ran = info.si_code == CLD_EXITED &&
                                    process_read(info.si_pid, &process) &&
                                    strcmp(process.name, SUPERVISOR_NAME) == 0;
        }
        waitpid(info.si_pid, is_rank ? &supervisor->life.wait_status : NULL, 0);
        info.si_pid = 0;
    }
}

static bool is_elder(const struct supervisor *supervisor, pid_t pid)
{
    for (size_t i = 0; i < supervisor->elder_count; i++) {
        if (supervisor->elders[i] == pid)
            return true;
    }
    return false;
}

static void kill_leftovers(const struct supervisor *supervisor)
{
    static pid_t pids[LEFTOVERS_MAX];
    size_t count = process_tree(getpid(), pids, LEFTOVERS_MAX);

    for (size_t i = 0; i < count; i++) {
        if (!is_elder(supervisor, pids[i]))
            kill(pids[i], SIGKILL);
    }
}

/* The wait for an agent has served as the back-off. */
static bool may_run_again_unasked(const struct supervisor *supervisor)
{
    bool stepd_lives = kill(supervisor->shared->stepd, 0) == 0 || errno == EPERM;

    return stepd_lives && supervisor->life.incarnation < supervisor->shared->restarts &&
           !(supervisor->cancelled && clock_steady() - supervisor->cancelled < CANCEL_MEMORY);
}

/* Sees one life through. Returns whether another is to follow. */
static bool attend(struct supervisor *supervisor)
{
    for (reap(supervisor); !supervisor->life.ended; reap(supervisor))
        await_news(supervisor);
    if (supervisor->life.wait_status == 0 || supervisor->never_ran)
        return false;
    tell(supervisor);

    int64_t heard = clock_steady();
    char answer = 0;

    while (!answer && clock_steady() - heard < AGENT_TIMEOUT) {
        bool connected = supervisor->agent >= 0;

        answer = await_news(supervisor);
        if (connected)
            heard = clock_steady();
    }
    return answer ? answer == RESPAWN_AGAIN : may_run_again_unasked(supervisor);
}

/* So that Slurm reports the task's end as the rank's own. */
_Noreturn static void end_likewise(int wait_status)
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

/* A supervisor that stayed stopped would keep its step from ending. SIGCONT acts although it is
 * blocked. */
static void wake_regularly(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct timespec period = {.tv_sec = WAKE_SECONDS};
    timer_t timer;

    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
}

/* The child tells the agent itself, so that the news comes before anything that the rank sends. */
static void begin_life(struct supervisor *supervisor)
{
    struct life *life = &supervisor->life;

    prctl(PR_SET_PTRACER, supervisor->shared->stepd);
    life->pid = getpid();
    supervisor->shared->ranks[life->slot].incarnation = life->incarnation;
    supervisor->shared->ranks[life->slot].pid = life->pid;
    tell(supervisor);
}

int supervisor_run(struct supervision *shared, uint32_t slot)
{
    struct supervisor supervisor = {
        .shared = shared, .life.slot = slot, .agent = -1, .retry_ms = RETRY_FIRST_MS};
    sigset_t set;
    sigset_t before;

    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, &before);
    prctl(PR_SET_NAME, SUPERVISOR_NAME);
    wake_regularly();
    supervisor.elder_count = process_tree(getpid(), supervisor.elders, ELDERS_MAX);
    supervisor.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (supervisor.signals < 0)
        return -1;
    while ((supervisor.life.pid = fork()) > 0) {
        if (!attend(&supervisor))
            end_likewise(supervisor.life.wait_status);
        kill_leftovers(&supervisor);
        supervisor.life = (struct life){slot, supervisor.life.incarnation + 1, 0, false, 0};
    }
    if (supervisor.life.pid < 0)
        return -1;
    begin_life(&supervisor);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return (int)supervisor.life.incarnation;
}
