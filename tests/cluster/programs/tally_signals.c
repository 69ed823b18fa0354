/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Adds a line to signals.RANK for each SIGUSR1 and each real-time signal 40, two of which never
 * merge into one. The file appears once it is ready for them. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define REAL_TIME_SIGNAL 40

int main(void)
{
    char name[32];
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, REAL_TIME_SIGNAL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    snprintf(name, sizeof(name), "signals.%s", getenv("MESH_RANK"));

    FILE *file = fopen(name, "a");

    while (file) {
        if (sigwaitinfo(&set, NULL) > 0)
            fputs("signal\n", file);
        fflush(file);
    }
    return 1;
}
