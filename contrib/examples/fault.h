/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Makes one rank of an MPI program fail on request, to see what the mesh reports.
 *
 *     FAULT=KIND:RANK:STEP[:ATTEMPT]
 *
 * KIND is segfault, exception, abort, exit, kill, sleep, spin or stop. Without ATTEMPT the fault
 * happens in every attempt. */

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Not inlined, so that its name shows in the rank's stack. */
static __attribute__((noinline)) void fault_strike(const char *kind)
{
    if (!strcmp(kind, "segfault")) {
        raise(SIGSEGV);
    } else if (!strcmp(kind, "exception")) {
        fputs("injected fault\n", stderr);
        abort();
    } else if (!strcmp(kind, "abort")) {
        MPI_Abort(MPI_COMM_WORLD, 3);
    } else if (!strcmp(kind, "exit")) {
        exit(1);
    } else if (!strcmp(kind, "kill")) {
        raise(SIGKILL);
    } else if (!strcmp(kind, "stop")) {
        raise(SIGSTOP);
    } else if (!strcmp(kind, "sleep")) {
        for (;;)
            pause();
    } else if (!strcmp(kind, "spin")) {
        for (;;) {
        }
    } else {
        fprintf(stderr, "FAULT: there is no kind of fault called %s\n", kind);
        exit(2);
    }
}

static void fault_inject(int rank, long step)
{
    const char *fault = getenv("FAULT");
    const char *attempt = getenv("MESH_ATTEMPT");
    const char *place = fault ? strchr(fault, ':') : NULL;
    char every[48], once[64], kind[16];

    if (!place)
        return;
    snprintf(every, sizeof every, ":%d:%ld", rank, step);
    snprintf(once, sizeof once, "%s:%.10s", every, attempt ? attempt : "0");
    if (!strcmp(place, every) || !strcmp(place, once)) {
        snprintf(kind, sizeof kind, "%.*s", (int)(place - fault), fault);
        fault_strike(kind);
    }
}
