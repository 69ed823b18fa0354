/* SPDX-License-Identifier: MIT */
#include "common/os/wait_status.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define NAMED(signal) [signal] = #signal

int wait_status_code(int wait_status)
{
    return WIFSIGNALED(wait_status) ? EXIT_SIGNALED(WTERMSIG(wait_status))
                                    : WEXITSTATUS(wait_status);
}

int wait_status_signal(int wait_status)
{
    int number = wait_status_code(wait_status) - EXIT_SIGNALED(0);

    return number > 0 && number < NSIG ? number : 0;
}

struct word signal_name(int number)
{
    static const char *const names[NSIG] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),    NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM),   NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGPROF), NAMED(SIGVTALRM), NAMED(SIGSYS),
    };
    struct word word;

    if (number > 0 && number < NSIG && names[number])
        snprintf(word.text, sizeof(word.text), "%s", names[number]);
    else
        snprintf(word.text, sizeof(word.text), "signal %d", number);
    return word;
}
