/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Linked before libsmesh.a, it makes a program a mesh of $RANKS forked processes that synchronize
 * in shared memory. crashtest can follow those, and cannot follow the ranks that slurmd starts. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "contrib/libsmesh/rank_env.h"
#include "contrib/libsmesh/smesh.h"

#define RANKS_MAX 8

static struct rank_env identity = {.size = 1};
static struct shared_state {
    pthread_barrier_t barrier;
    int64_t values[RANKS_MAX];
} * meeting;

const struct rank_env *rank_env(void)
{
    return &identity;
}

int rank_env_check_collectives(void)
{
    return 0;
}

int smesh_rank(void)
{
    return identity.rank;
}

int smesh_size(void)
{
    return identity.size;
}

int smesh_minimum(int64_t *value)
{
    meeting->values[identity.rank] = *value;
    pthread_barrier_wait(&meeting->barrier);
    for (int rank = 0; rank < identity.size; rank++)
        *value = meeting->values[rank] < *value ? meeting->values[rank] : *value;
    pthread_barrier_wait(&meeting->barrier);
    return 0;
}

/* Shortens the library's ten seconds of retries to 10 or 20 ms. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int nanosleep(const struct timespec *pause, struct timespec *left)
{
    (void)pause;
    errno = clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = 1000000}, left);
    return errno ? -1 : 0;
}

/* As under srun, the other ranks are killed when one fails. */
static void supervise(const pid_t *ranks)
{
    int status = 0;

    while (wait(&status) > 0 && status == 0) {
    }
    for (int rank = 0; status != 0 && rank < identity.size; rank++) {
        if (waitpid(ranks[rank], NULL, WNOHANG) == 0)
            kill(ranks[rank], SIGKILL);
    }
    while (wait(NULL) > 0) {
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

__attribute__((constructor)) static void fork_ranks(void)
{
    const char *size = getenv("RANKS");
    pid_t ranks[RANKS_MAX] = {0};
    pthread_barrierattr_t shared;

    identity.size = size ? (int)strtol(size, NULL, 10) : 1;
    meeting =
        mmap(NULL, sizeof(*meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (meeting == MAP_FAILED || identity.size < 1 || identity.size > RANKS_MAX)
        abort();
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&meeting->barrier, &shared, (unsigned)identity.size);
    for (; identity.rank < identity.size; identity.rank++) {
        ranks[identity.rank] = fork();
        if (ranks[identity.rank] < 0)
            abort();
        if (ranks[identity.rank] == 0)
            return;
    }
    supervise(ranks);
}
