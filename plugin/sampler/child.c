/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/child.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/os/clock.h"

#define POLL_INTERVAL (MILLISECOND / 2)

static int set_deadline(int64_t timeout)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {timeout / SECOND, timeout % SECOND * 1000}};
    sigset_t alarms;
    timer_t timer;

    /* exec deletes the timer, and keeps the alarm. */
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    alarm((unsigned)(timeout / SECOND) + 1);
    return timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ? -1
                                                             : timer_settime(timer, 0, &when, NULL);
}

pid_t child_fork(int64_t timeout)
{
    pid_t parent = getpid();
    pid_t child = fork();

    if (child >= 0)
        setpgid(child, child);
    if (child == 0 &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || set_deadline(timeout) < 0))
        _exit(EXIT_FAILURE);
    return child;
}

int child_end(pid_t child, int64_t deadline)
{
    siginfo_t end = {0};

    /* Reap only after the kill, so that the pid cannot have been reused for another group. */
    while (waitid(P_PID, (id_t)child, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && !end.si_pid &&
           clock_steady() < deadline)
        usleep(POLL_INTERVAL);
    kill(-child, SIGKILL);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    return end.si_pid && end.si_code == CLD_EXITED ? end.si_status : -1;
}
