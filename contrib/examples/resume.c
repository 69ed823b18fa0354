/* SPDX-License-Identifier: GPL-2.0-or-later */

/* An MPI program that picks up where it was killed. Its cells are chaotic and coupled across the
 * ranks, so one wrong bit after a restart would change the result.
 *
 *     mpicc -o resume resume.c $(pkg-config --cflags --libs smesh)
 *     srun --mesh-on-failure=restart --mpi=pmi2 -n4 ./resume FOLDER STEPS
 */

#include <mpi.h>
#include <smesh.h>
#include <stdio.h>
#include <stdlib.h>

#include "fault.h"

enum {
    CELLS = 4096,
    STEPS_MAX = 100000
};

static double cells[CELLS];
static double means[STEPS_MAX]; /* one for each step so far */

static int64_t check(int64_t result)
{
    if (result < 0) {
        fprintf(stderr, "resume: %s\n", smesh_error());
        exit(1);
    }
    return result;
}

/* Returns the mean of all ranks' cells. */
static double advance(double last_mean, int size)
{
    double mine = 0;
    double total = 0;

    for (int i = 0; i < CELLS; i++) {
        cells[i] = 0.99 * 3.99 * cells[i] * (1 - cells[i]) + 0.01 * last_mean;
        mine += cells[i];
    }
    MPI_Allreduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total / CELLS / size;
}

static void simulate(const char *folder, long steps, int rank, int size)
{
    smesh_checkpoint *checkpoint = smesh_checkpoint_open(folder, NULL);

    check(checkpoint ? 0 : -1);
    check(smesh_checkpoint_add(checkpoint, "cells", cells, sizeof(cells), 0, "float64"));
    check(
        smesh_checkpoint_add(checkpoint, "means", means, sizeof(means), sizeof(*means), "float64"));
    for (int i = 0; i < CELLS; i++)
        cells[i] = (1.0 + rank * CELLS + i) / (2.0 + size * CELLS);

    long done = check(smesh_checkpoint_restore(checkpoint));

    if (rank == 0 && done > 0)
        fprintf(stderr, "resuming after step %ld\n", done);
    for (long step = done + 1; step <= steps; step++) {
        fault_inject(rank, step);
        means[step - 1] = advance(step > 1 ? means[step - 2] : 0, size);
        smesh_beat();
        check(smesh_checkpoint_save(checkpoint, step));
    }
    check(smesh_checkpoint_close(checkpoint));
}

int main(int argc, char **argv)
{
    long steps = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    double sum = 0;
    int rank;
    int size;

    if (steps < 1 || steps > STEPS_MAX) {
        fprintf(stderr, "usage: resume FOLDER STEPS, with at most %d steps\n", STEPS_MAX);
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    simulate(argv[1], steps, rank, size);
    for (long i = 0; i < steps; i++)
        sum += means[i];
    if (rank == 0)
        printf("%d ranks, %ld steps: %.17g\n", size, steps, sum);
    MPI_Finalize();
    return 0;
}
