/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A healthy, silent program that hands large blocks to helpers with blocking calls. It has no
 * signal handler, so none of them can return short.
 *
 *     sender SECONDS CALLS
 *
 * For SECONDS, and for as long as a file named "hold" exists, it computes between calls, and then
 * makes up the rest of CALLS back to back. With 0 for CALLS it only sends. It prints its sends, its
 * writes, how many of those were short, and how often it was stopped while it computed. */
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define LARGE (256 << 10)
#define HUGE (16 << 20)

/* A write counts as progress, and ends the sampling. So all ranks write during the same second of
 * each period, and use send during the rest. */
#define CYCLE_SECONDS 20

enum {
    TCP,
    LOCAL,
    PIPE,
    ROUTES
};

static _Alignas(1 << 16) char block[HUGE];
static int routes[ROUTES];
static long calls[ROUTES];
static long shorts;
static long stops;

static void check(int result, const char *call)
{
    if (result < 0) {
        perror(call);
        exit(1);
    }
}

static void connect_tcp(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    check(bind(listener, (struct sockaddr *)&address, size), "bind");
    check(listen(listener, 1), "listen");
    check(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
    check(connect(ends[1], (struct sockaddr *)&address, size), "connect");
    check(ends[0] = accept(listener, NULL, NULL), "accept");
    close(listener);
}

/* The helpers sleep, so that the buffers fill. Unlike read, recv does not count as progress. */
static void start_helper(int route, int ends[2])
{
    routes[route] = ends[1];
    if (fork() == 0) {
        for (int i = 0; i <= route; i++)
            close(routes[i]);
        while ((route == PIPE ? read(ends[0], block, HUGE) : recv(ends[0], block, HUGE, 0)) > 0)
            usleep(100);
        _exit(0);
    }
    close(ends[0]);
}

static long sleeps(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

/* It never sleeps by itself, so any context switch is a ptrace stop. */
static void compute(clock_t span)
{
    long before = sleeps();

    for (clock_t end = clock() + span; clock() < end;)
        continue;
    stops += sleeps() - before;
}

static void hand_over(int route, ssize_t size)
{
    ssize_t taken = route == PIPE ? write(routes[route], block, (size_t)size)
                                  : send(routes[route], block, (size_t)size, 0);

    calls[route]++;
    shorts += taken != size;
}

int main(int argc, char **argv)
{
    int ends[2];

    if (argc != 3)
        return 2;

    time_t end = time(NULL) + strtol(argv[1], NULL, 10);
    long least = strtol(argv[2], NULL, 10);

    connect_tcp(ends);
    start_helper(TCP, ends);
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
    start_helper(LOCAL, ends);
    check(pipe(ends), "pipe");
    fcntl(ends[1], F_SETPIPE_SZ, 1 << 20);
    start_helper(PIPE, ends);
    for (int step = 0; time(NULL) < end || access("hold", F_OK) == 0; step++) {
        int writes = least > 0 && time(NULL) % CYCLE_SECONDS == 0;

        /* A stop cuts a call short if it comes before the call first has to wait. Pages that must
         * be faulted in make that stretch long. */
        madvise(block, HUGE, MADV_DONTNEED);
        compute(CLOCKS_PER_SEC / 1000 + random() % (CLOCKS_PER_SEC / 400));
        hand_over(writes ? PIPE : step % 4 ? TCP : LOCAL, HUGE);
    }
    for (int route = 0; calls[TCP] + calls[LOCAL] + calls[PIPE] < least;
         route = (route + 1) % ROUTES)
        hand_over(route, LARGE);
    printf("%ld %ld %ld %ld\n", calls[TCP] + calls[LOCAL], calls[PIPE], shorts, stops);
    return 0;
}
