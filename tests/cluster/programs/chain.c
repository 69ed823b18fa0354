/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An MPI program whose result depends on every rank's part in every step. It resumes from the file
 * `saved`, and runs until the file `enough` exists. Then it prints its result, and what one process
 * gets for as many steps. */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define STEP_MICROSECONDS 50000

struct state {
    uint64_t step;
    uint64_t value;
    uint64_t enough;
};

static uint64_t part(const struct state *state, int rank)
{
    return (state->value ^ (state->value >> 29)) * 6364136223846793005U * (2 * (uint64_t)rank + 1) +
           state->step;
}

static void load(struct state *state)
{
    FILE *file = fopen("saved", "rb");

    if (file && fread(state, sizeof(*state), 1, file) != 1)
        MPI_Abort(MPI_COMM_WORLD, 2);
    if (file)
        fclose(file);
}

static void save(const struct state *state)
{
    char name[32];

    snprintf(name, sizeof(name), "saved.%d", getpid());

    FILE *file = fopen(name, "wb");

    if (!file || fwrite(state, sizeof(*state), 1, file) != 1 || fclose(file) != 0 ||
        rename(name, "saved") != 0)
        MPI_Abort(MPI_COMM_WORLD, 2);
}

static uint64_t compute_alone(uint64_t steps, int size)
{
    struct state state = {.value = 1};

    for (; state.step < steps; state.step++) {
        uint64_t sum = 0;

        for (int rank = 0; rank < size; rank++)
            sum += part(&state, rank);
        state.value = sum;
    }
    return state.value;
}

/* MPI's own wait would spin. */
static void await(MPI_Request *request)
{
    int done = 0;

    while (MPI_Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done)
        usleep(2000);
}

int main(int argc, char **argv)
{
    struct state state = {.value = 1};
    int rank;
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        load(&state);
    MPI_Bcast(&state, sizeof(state), MPI_BYTE, 0, MPI_COMM_WORLD);
    while (!state.enough) {
        uint64_t mine[2] = {part(&state, rank), access("enough", F_OK) == 0};
        uint64_t sums[2];
        MPI_Request request;

        usleep(STEP_MICROSECONDS);
        MPI_Iallreduce(mine, sums, 2, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD, &request);
        await(&request);
        state = (struct state){state.step + 1, sums[0], sums[1]};
        if (rank == 0)
            save(&state);
    }
    if (rank == 0)
        printf("result %" PRIx64 " expected %" PRIx64 " after %" PRIu64 " steps\n", state.value,
               compute_alone(state.step, size), state.step);
    MPI_Finalize();
    return 0;
}
