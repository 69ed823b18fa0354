/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Adds a line to signals.RANK for each SIGUSR1. The file appears once it is ready for them. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    char name[32];
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    snprintf(name, sizeof(name), "signals.%s", getenv("MESH_RANK"));

    FILE *file = fopen(name, "a");

    while (file) {
        if (sigwaitinfo(&set, NULL) == SIGUSR1)
            fputs("USR1\n", file);
        fflush(file);
    }
    return 1;
}
