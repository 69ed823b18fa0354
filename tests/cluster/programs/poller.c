/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Waits as GPU libraries do, by polling with short sleeps. Rank 1 spins instead. The function's
 * name makes the sampler take it for part of a statically linked MPI. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile unsigned long polls;

static void poll_device(void)
{
    for (int i = 0; i < 5000; i++)
        polls++;
}

static void PMPI_Wait(void)
{
    for (;; usleep(50))
        poll_device();
}

int main(void)
{
    const char *rank = getenv("MESH_RANK");

    while (rank && strcmp(rank, "1") == 0)
        continue;
    PMPI_Wait();
}
