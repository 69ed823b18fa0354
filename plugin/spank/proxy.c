/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/proxy.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/process.h"

#define TIMEOUT_MS 1000

/* Its signals are blocked, as are those of the thread that forked it. The first report is empty. */
_Noreturn static void report_signals(int fd, pid_t stepd)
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

bool proxy_start(struct proxy *proxy)
{
    pid_t stepd = getpid();
    sigset_t set;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    *proxy = (struct proxy){.pid = fork(), .fd = pair[0]};
    if (proxy->pid == 0)
        report_signals(pair[1], stepd);
    close(pair[1]);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){proxy->fd, POLLIN, 0}, 1, TIMEOUT_MS));
    if (recv(proxy->fd, &set, sizeof(set), MSG_DONTWAIT) > 0)
        return true;
    proxy_stop(proxy);
    return false;
}

/* Slurm's SIGCONT comes before the signal that ends a step, and the agent looks for that order. */
void proxy_pass_on(struct proxy *proxy, pid_t agent)
{
    sigset_t set;

    if (recv(proxy->fd, &set, sizeof(set), MSG_DONTWAIT) != sizeof(set)) {
        if (agent)
            kill(agent, SIGKILL);
        proxy_stop(proxy);
        return;
    }
    if (agent && sigismember(&set, SIGCONT))
        kill(agent, SIGCONT);
    for (int number = 1; agent && number < SIGSYS; number++) {
        if (number != SIGCONT && sigismember(&set, number))
            kill(agent, number);
    }
}

/* slurmstepd reaps all its children, so the pid is signalled only while it is still ours. */
void proxy_stop(struct proxy *proxy)
{
    for (int waited_ms = 0;
         proxy->pid > 0 && waited_ms < TIMEOUT_MS && waitpid(proxy->pid, NULL, WNOHANG) == 0;
         waited_ms++) {
        kill(proxy->pid, SIGKILL);
        poll(NULL, 0, 1);
    }
    if (proxy->fd >= 0)
        close(proxy->fd);
    *proxy = PROXY_NONE;
}
