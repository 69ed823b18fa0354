/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The cost of saves in the folder that is its argument; without one, the cost of a beat. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "contrib/libsmesh/smesh.h"

#define GIB ((size_t)1 << 30)
#define MIB ((size_t)1 << 20)
#define ROUNDS 5

static void check(int64_t result)
{
    if (result < 0) {
        fprintf(stderr, "checkpoint: %s\n", smesh_error());
        exit(1);
    }
}

static double milliseconds_since(int64_t start)
{
    return (double)(clock_steady() - start) / MILLISECOND;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare);
    return values[count / 2];
}

static char *filled(size_t size)
{
    uint64_t *words = malloc(size);

    if (!words)
        exit(1);
    for (size_t i = 0; i < size / sizeof(*words); i++)
        words[i] = i * 0x9e3779b97f4a7c15;
    return (char *)words;
}

static double peak_gib(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / MIB;
}

static double time_dd(void)
{
    int64_t start = clock_steady();
    int status = 1;

    if (fork() == 0) {
        execlp("dd", "dd", "if=/dev/zero", "of=dd", "bs=1M", "count=1024", "conv=fsync",
               "status=none", NULL);
        _exit(1);
    }
    if (wait(&status) < 0 || status != 0)
        exit(1);

    double time = milliseconds_since(start);

    unlink("dd");
    sync();
    return time;
}

static double time_memcpy(const char *data)
{
    char *copy = filled(GIB);
    double times[ROUNDS];

    for (int i = 0; i < ROUNDS; i++) {
        int64_t start = clock_steady();

        memcpy(copy, data, GIB);
        __asm__ volatile("" : : "r"(copy) : "memory");
        times[i] = milliseconds_since(start);
    }
    free(copy);
    return median(times, ROUNDS);
}

static void measure_whole(char *data)
{
    double before = peak_gib();
    double pauses[ROUNDS], durables[ROUNDS], dds[ROUNDS];
    smesh_checkpoint *checkpoint = smesh_checkpoint_open("whole", NULL);

    check(smesh_checkpoint_add(checkpoint, "data", data, GIB, 0, NULL));
    check(smesh_checkpoint_restore(checkpoint));
    for (int i = 0; i < ROUNDS; i++) {
        dds[i] = time_dd();

        int64_t start = clock_steady();

        check(smesh_checkpoint_save(checkpoint, i + 1));
        pauses[i] = milliseconds_since(start);
        check(smesh_checkpoint_commit(checkpoint));
        durables[i] = milliseconds_since(start);
        sync();
    }
    check(smesh_checkpoint_close(checkpoint));

    double extra = peak_gib() - before, first = pauses[0], copy = time_memcpy(data);
    double pause = median(pauses, ROUNDS), durable = median(durables, ROUNDS),
           dd = median(dds, ROUNDS);

    printf(
        "pause of a 1 GiB save: %.0f ms (the first %.0f ms); memcpy %.0f ms; %.2fx, target 1.3x\n",
        pause, first, copy, pause / copy);
    printf("until committed and pruned: %.0f ms; dd conv=fsync %.0f ms; %.2fx, target 1.25x\n",
           durable, dd, durable / dd);
    printf("extra memory: %.3f GiB; target one copy\n", extra);
}

static void measure_growth(char *data)
{
    enum {
        SAVES = 21
    };
    const int64_t starts[] = {1, (int64_t)(GIB / MIB) - SAVES};
    smesh_checkpoint *checkpoint = smesh_checkpoint_open("growing", NULL);

    check(smesh_checkpoint_add(checkpoint, "data", data, GIB, MIB, NULL));
    for (int i = 0; i < 2; i++) {
        double pauses[SAVES], durables[SAVES];

        check(smesh_checkpoint_save(checkpoint, starts[i]));
        check(smesh_checkpoint_commit(checkpoint));
        for (int j = 0; j < SAVES; j++) {
            int64_t start = clock_steady();

            check(smesh_checkpoint_save(checkpoint, starts[i] + 1 + j));
            pauses[j] = milliseconds_since(start);
            check(smesh_checkpoint_commit(checkpoint));
            durables[j] = milliseconds_since(start);
        }
        printf("1 MiB more on %4d MiB: pause %.2f ms, committed in %.1f ms\n", (int)starts[i],
               median(pauses, SAVES), median(durables, SAVES));
    }
    check(smesh_checkpoint_close(checkpoint));
}

static void measure_beat(void)
{
    const int beats = 50000000;
    int64_t start = clock_steady();

    for (int i = 0; i < beats; i++)
        smesh_beat();
    printf("a beat: %.1f ns; target 50 ns\n", milliseconds_since(start) * 1e6 / beats);
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        measure_beat();
        return 0;
    }
    if (chdir(argv[1]) < 0)
        return 2;

    char *data = filled(GIB);

    measure_whole(data);
    measure_growth(data);
    free(data);
    return 0;
}
