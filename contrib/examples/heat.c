/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Heat spreads along a rod, of which each MPI rank holds a piece.
 *
 *     mpicc -o heat heat.c
 *     srun --mesh --mpi=pmi2 -n4 ./heat [--steps N] [--step-seconds S]
 */

#include <getopt.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fault.h"

enum {
    CELLS = 8
};

struct options {
    long steps;
    double step_seconds;
};

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"steps", required_argument, NULL, 'n'},
        {"step-seconds", required_argument, NULL, 's'},
        {0},
    };
    struct options options = {.steps = 20};
    int option;

    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
        char *end = NULL;

        if (option == 'n')
            options.steps = strtol(optarg, &end, 10);
        else if (option == 's')
            options.step_seconds = strtod(optarg, &end);
        if (!end || *end || options.steps < 0 || !(options.step_seconds >= 0)) {
            fputs("usage: heat [--steps N] [--step-seconds S]\n", stderr);
            exit(2);
        }
    }
    return options;
}

/* The cells at 0 and CELLS + 1 are copies of the neighbours' edges. */
static void exchange_edges(double *rod, int rank, int size)
{
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

    MPI_Sendrecv(&rod[1], 1, MPI_DOUBLE, left, 0, &rod[CELLS + 1], 1, MPI_DOUBLE, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&rod[CELLS], 1, MPI_DOUBLE, right, 0, &rod[0], 1, MPI_DOUBLE, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Returns the heat in the whole rod. */
static double diffuse(double *rod)
{
    double before = rod[0], mine = 0, total;

    for (int i = 1; i <= CELLS; i++) {
        double cell = rod[i];

        rod[i] += (before - 2 * cell + rod[i + 1]) / 4;
        before = cell;
        mine += rod[i];
    }
    MPI_Allreduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

static void sleep_for(double seconds)
{
    struct timespec span = {.tv_sec = (time_t)seconds};

    span.tv_nsec = (long)((seconds - (double)span.tv_sec) * 1e9);
    nanosleep(&span, NULL);
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    double rod[CELLS + 2] = {0}, heat = 0;
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        rod[0] = 100;

    for (long step = 0; step < options.steps; step++) {
        fault_inject(rank, step);
        sleep_for(options.step_seconds);
        exchange_edges(rod, rank, size);
        heat = diffuse(rod);
    }

    if (rank == 0)
        printf("%d ranks, %ld steps: heat %.3f\n", size, options.steps, heat);
    MPI_Finalize();
    return 0;
}
