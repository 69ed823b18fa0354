/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads in the calls that a ptrace stop would cut short. It exits 1 if one is, and 0 once the
 * file "go" exists. Every signal that it sends itself must arrive too. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_long signals_seen;
static pthread_t spinner;

static void fail(const char *call)
{
    perror(call);
    _exit(1);
}

static void *sleep_in_epoll(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    fail("epoll_wait");
    return unused;
}

static void *work_and_epoll(void *unused)
{
    for (int poller = epoll_create1(0); epoll_wait(poller, &(struct epoll_event){0}, 1, 1) == 0;) {
        for (volatile int i = 0; i < 3000000; i++)
            continue;
    }
    fail("a short epoll_wait");
    return unused;
}

static void *sleep_in_recv(void *unused)
{
    int ends[2];
    struct timeval day = {.tv_sec = 86400};

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &day, sizeof(day)) == 0)
        recv(ends[0], &(char){0}, 1, 0);
    fail("recv");
    return unused;
}

static void *sleep_in_write(void *unused)
{
    static char block[4 << 20];
    int ends[2];

    fail(pipe(ends) == 0 && write(ends[1], block, sizeof(block)) > 0 ? "a short write" : "write");
    return unused;
}

static void *sleep_in_sleep(void *unused)
{
    sleep(86400);
    fail("sleep");
    return unused;
}

/* These calls never sleep, but end early when a signal is pending. */
static void *read_noise(void *unused)
{
#ifdef __x86_64__
    static char block[2 << 20];
    int device = open("/dev/urandom", O_RDONLY);

    while (read(device, block, sizeof(block)) == sizeof(block) &&
           getrandom(block, sizeof(block), 0) == sizeof(block))
        continue;
    fail("a short read");
#endif
    return unused;
}

static void *spin(void *unused)
{
    while (signals_seen >= 0)
        continue;
    return unused;
}

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

int main(void)
{
    void *(*const threads[])(void *) = {
        sleep_in_epoll, work_and_epoll, sleep_in_recv, sleep_in_write,
        sleep_in_sleep, read_noise,     spin};
    long sent = 0;

    signal(SIGRTMIN, count_signal);
    for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
        pthread_create(&spinner, NULL, threads[i], NULL);
    for (; access("go", F_OK) < 0; usleep(200))
        sent += pthread_kill(spinner, SIGRTMIN) == 0;
    alarm(60);
    while (signals_seen != sent)
        usleep(1000);
    return 0;
}
