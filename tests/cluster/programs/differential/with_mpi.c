/* SPDX-License-Identifier: GPL-2.0-or-later */

/* What worker.py does, for MPI in C. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void keep_environment(int rank, char **variables)
{
    char name[32];

    snprintf(name, sizeof name, "env.%d", rank);

    FILE *file = fopen(name, "w");

    if (!file)
        abort();
    for (; *variables; variables++)
        fprintf(file, "%s\n", *variables);
    fclose(file);
}

int main(int argc, char **argv)
{
    extern char **environ;
    const char *outcome = getenv("OUTCOME");
    int rank, size, total;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&(int){rank + 1}, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    keep_environment(rank, environ);

    /* In one write, since MPICH turns buffering off. */
    char line[64];

    snprintf(line, sizeof line, "rank %d of %d: %d\n", rank, size, total);
    fputs(line, stdout);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank != 1 || !outcome || strcmp(outcome, "failure") != 0)
        return 0;
    fputs("planted fault\n", stderr);
    return 3;
}
