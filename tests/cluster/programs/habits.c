/* SPDX-License-Identifier: GPL-2.0-or-later */
/* MPI programs that print nothing, some healthy and some hung.
 *
 *     habits HABIT SECONDS [logger]
 *
 * Rank 2 is the odd one. With `logger`, a thread in each rank prints ten lines a second. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define ODD 2
#define NOINLINE __attribute__((noinline))

static int rank;
static double seconds;
static volatile unsigned long lines;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static NOINLINE void crunch(double span)
{
    for (double end = now() + span; now() < end;) {
        for (volatile int i = 0; i < 10000; i++)
            continue;
    }
}

/* Repeats `step` until the odd rank's time is up. Nothing in the others counts the steps. */
static void in_lockstep(void (*step)(void))
{
    double end = now() + seconds;

    for (int more = 1; more;) {
        if (rank == ODD) {
            step();
            more = now() < end;
        }
        MPI_Bcast(&more, 1, MPI_INT, ODD, MPI_COMM_WORLD);
    }
}

static void computing(void)
{
    crunch(seconds);
}

static void chatter(void)
{
    double end = now() + seconds;

    for (int mine = 1, all = 1; all; mine = now() < end)
        MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
}

static void slow_step(void)
{
    usleep(400000);
}

static void slow_rank(void)
{
    in_lockstep(slow_step);
}

static void long_write(void)
{
    static char block[4096];
    int fd = rank == ODD ? open(".", O_TMPFILE | O_WRONLY, 0600) : -1;

    for (double end = now() + seconds; fd >= 0 && now() < end; usleep(50000)) {
        if (write(fd, block, sizeof(block)) < 0)
            abort();
    }
}

static void coordinator(void)
{
    if (rank != 0)
        crunch(seconds);
}

static long sleeps(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* Spins on the clock, with a collective each millisecond. It never sleeps by itself, so a gap in
 * which it has slept is a stop. Prints how many there were, their sum and the longest. */
static void stopwatch(void)
{
    double last = now();
    double end = last + seconds;
    double meeting = last;
    double held = 0;
    double longest = 0;
    long slept = sleeps();
    int stops = 0;

    for (int more = 1; more;) {
        if (last >= meeting) {
            more = last < end;
            MPI_Allreduce(MPI_IN_PLACE, &more, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
            meeting = now() + 1e-3;
        }

        double gap = now() - last;

        last += gap;
        if (gap > 5e-6 && sleeps() != slept) {
            slept = sleeps();
            stops++;
            held += gap;
            longest = gap > longest ? gap : longest;
        }
    }
    printf("%d %.6f %.6f\n", stops, held, longest);
}

static NOINLINE void oversleep(void)
{
    if (rank == ODD)
        dprintf(STDOUT_FILENO, "asleep at %.3f\n", now());
    while (rank == ODD)
        sleep(1);
}

static NOINLINE void spin_on_clock(void)
{
    while (rank == ODD && MPI_Wtime() >= 0)
        continue;
}

static NOINLINE void receive_in_vain(void)
{
    int word;

    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    abort();
}

static NOINLINE void wrong_call(void)
{
    if (rank == ODD)
        receive_in_vain();
}

/* Nothing but the stack shows when the wait begins. */
static void deadlock(void)
{
    dprintf(STDOUT_FILENO, "waiting from %.0f\n", (now() + seconds) * 1000);
    crunch(seconds);
    receive_in_vain();
}

static void *log_lines(void *unused)
{
    while (printf("line %lu\n", ++lines) > 0 && fflush(stdout) == 0)
        usleep(100000);
    return unused;
}

static const struct {
    const char *name;
    void (*run)(void);
} habits[] = {
    {"computing", computing},   {"chatter", chatter},         {"slow-rank", slow_rank},
    {"long-write", long_write}, {"coordinator", coordinator}, {"stopwatch", stopwatch},
    {"oversleep", oversleep},   {"spin", spin_on_clock},      {"wrong-call", wrong_call},
    {"deadlock", deadlock},
};

int main(int argc, char **argv)
{
    pthread_t logger;

    for (size_t i = 0; argc > 2 && i < sizeof(habits) / sizeof(*habits); i++) {
        if (strcmp(habits[i].name, argv[1]) != 0)
            continue;
        seconds = strtod(argv[2], NULL);
        MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        if (argc > 3)
            pthread_create(&logger, NULL, log_lines, NULL);
        MPI_Barrier(MPI_COMM_WORLD);
        habits[i].run();
        MPI_Barrier(MPI_COMM_WORLD);

        /* No MPI_Finalize: that of MPICH 4.0 deadlocks now and then over TCP. */
        return 0;
    }
    fputs("usage: habits HABIT SECONDS [logger]\n", stderr);
    return 2;
}
