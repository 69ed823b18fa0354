/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/agent_signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/cgroup.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/spawn.h"
#include "common/text/prefix.h"
#include "plugin/spank/proctrack.h"

#define PROXY_TIMEOUT SECOND

/* Sends each batch of slurmstepd's signals as a sigset_t, starting with an empty one. It inherits a
 * mask that blocks all signals. */
_Noreturn static void run_proxy(int fd, pid_t stepd)
{
    struct signalfd_siginfo info;
    sigset_t set;

    dup2(fd, 0);
    process_close_from(1);
    prctl(PR_SET_NAME, "smesh-proxy");
    sigfillset(&set);

    struct pollfd fds[] = {{0, POLLIN, 0}, {signalfd(-1, &set, SFD_NONBLOCK), POLLIN, 0}};

    sigemptyset(&set);
    while (fds[1].fd >= 0 && send(0, &set, sizeof(set), MSG_NOSIGNAL) > 0 &&
           TEMP_FAILURE_RETRY(poll(fds, 2, -1)) > 0 && !fds[0].revents) {
        sigemptyset(&set);
        while (read(fds[1].fd, &info, sizeof(info)) > 0) {
            if ((pid_t)info.ssi_pid == stepd)
                sigaddset(&set, (int)info.ssi_signo);
        }
    }
    _exit(0);
}

/* slurmstepd reaps all its children, so check that the pid is still the proxy's before the kill. */
static void stop_proxy(struct agent_signals *signals)
{
    if (signals->proxy > 0 && waitpid(signals->proxy, NULL, WNOHANG) == 0) {
        kill(signals->proxy, SIGKILL);
        spawn_wait(signals->proxy, clock_steady() + PROXY_TIMEOUT, NULL);
    }
    file_close(signals->proxy_fd);
    signals->proxy = 0;
    signals->proxy_fd = -1;
}

/* Returns true once the proxy has closed the descriptors that it inherited from slurmstepd. */
static bool start_proxy(struct agent_signals *signals)
{
    pid_t stepd = getpid();
    sigset_t set;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    signals->proxy_fd = pair[0];
    signals->proxy = fork();
    if (signals->proxy == 0)
        run_proxy(pair[1], stepd);
    close(pair[1]);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){pair[0], POLLIN, 0}, 1, PROXY_TIMEOUT / MILLISECOND));
    if (recv(pair[0], &set, sizeof(set), MSG_DONTWAIT) > 0)
        return true;
    stop_proxy(signals);
    return false;
}

static void close_freezer(struct agent_signals *signals)
{
    file_close_all((int[]){signals->step_procs, signals->job_procs, signals->freezer_state}, 3);
}

/* Returns false if the task has no v1 freezer cgroup below slurmstepd's. */
static bool open_freezer(struct agent_signals *signals, pid_t task)
{
    struct cgroup job;
    struct cgroup step;

    if (!cgroup_of(getpid(), "freezer", &job) || job.version != 1 ||
        !cgroup_of(task, "freezer", &step) || !starts_with(step.name, job.name) ||
        step.name[strlen(job.name)] != '/')
        return false;
    signals->step_procs = open(cgroup_file(&step, "cgroup.procs").text, O_WRONLY | O_CLOEXEC);
    signals->job_procs = open(cgroup_file(&job, "cgroup.procs").text, O_WRONLY | O_CLOEXEC);
    signals->freezer_state = open(cgroup_file(&step, "freezer.state").text, O_RDONLY | O_CLOEXEC);
    if (signals->step_procs >= 0 && signals->job_procs >= 0 && signals->freezer_state >= 0)
        return true;
    close_freezer(signals);
    return false;
}

static bool is_thawed(const struct agent_signals *signals)
{
    char letter = 0;

    return pread(signals->freezer_state, &letter, 1, 0) == 1 && letter == 'T';
}

void agent_signals_follow(struct agent_signals *signals, pid_t task)
{
    if (!proctrack_signals_process_group())
        signals->has_freezer = open_freezer(signals, task);
    else if (start_proxy(signals) && setpgid(signals->proxy, task) < 0)
        stop_proxy(signals);
}

bool agent_signals_move_agent(struct agent_signals *signals, pid_t agent, bool must_run)
{
    if (!signals->has_freezer || !agent)
        return false;
    if (must_run && !signals->proxy && !is_thawed(signals) && start_proxy(signals))
        dprintf(signals->step_procs, "%d", signals->proxy);

    bool thawed = is_thawed(signals);
    pid_t inside = thawed ? agent : 0;

    if ((thawed || must_run) && signals->moved_agent != inside) {
        signals->moved_agent = inside;
        dprintf(thawed ? signals->step_procs : signals->job_procs, "%d", agent);
    }
    return signals->moved_agent != agent;
}

/* Slurm sends SIGCONT before the signal that ends a step, and the agent relies on that order. */
void agent_signals_forward(struct agent_signals *signals, pid_t agent)
{
    sigset_t set;

    if (recv(signals->proxy_fd, &set, sizeof(set), MSG_DONTWAIT) != sizeof(set)) {
        if (agent)
            kill(agent, SIGKILL);
        stop_proxy(signals);
        return;
    }
    if (agent && sigismember(&set, SIGCONT))
        kill(agent, SIGCONT);
    for (int number = 1; agent && number < SIGSYS; number++) {
        if (number != SIGCONT && sigismember(&set, number))
            kill(agent, number);
    }
}

static bool is_stopped(pid_t child)
{
    siginfo_t info = {0};

    return child > 0 && waitid(P_PID, (id_t)child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid;
}

/* `scancel --signal=STOP` is meant for the ranks, but reaches the agent too. A suspension's SIGSTOP
 * is meant for both, but the proxy cannot report that signal. */
void agent_signals_stop_or_continue(const struct agent_signals *signals, pid_t agent, bool must_run)
{
    if (must_run && is_stopped(agent))
        kill(agent, SIGCONT);
    else if (!must_run && agent && is_stopped(signals->proxy))
        kill(agent, SIGSTOP);
}

void agent_signals_close(struct agent_signals *signals)
{
    stop_proxy(signals);
    if (signals->has_freezer)
        close_freezer(signals);
}
