/* SPDX-License-Identifier: MIT */
/* Readiness, progress and heartbeats, in systemd's notify protocol. No descriptor is kept between
 * calls, so a program may fork, or close all of its descriptors. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "contrib/libsmesh/rank_env.h"
#include "contrib/libsmesh/smesh.h"

#define BEAT_GAP (100 * MILLISECOND)
#define BEATS_PER_WATCHDOG 32
#define PROGRESS_SIZE 256
#define SEND_TIMEOUT_S 5

/* A stalled agent must not stall the program, so a message that cannot be delivered is dropped.
 * After one send has timed out, no send waits until one has succeeded again. */
static void notify(const char *message, bool may_wait)
{
    static atomic_bool stalled;
    const struct address *to = &rank_env()->notify;
    int saved = errno;
    int fd = to->length ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

    if (fd >= 0) {
        int flags = MSG_NOSIGNAL | (may_wait && !stalled ? 0 : MSG_DONTWAIT);

        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = SEND_TIMEOUT_S},
                   sizeof(struct timeval));

        ssize_t sent = TEMP_FAILURE_RETRY(sendto(fd, message, strlen(message), flags,
                                                 (const struct sockaddr *)&to->name, to->length));

        if (sent >= 0 || may_wait)
            stalled = sent < 0;
        close(fd);
    }
    errno = saved;
}

int smesh_ready(void)
{
    notify("READY=1", true);
    return 0;
}

int smesh_progress(const char *text)
{
    char message[sizeof("STATUS=") + PROGRESS_SIZE];

    snprintf(message, sizeof(message), "STATUS=%s", SANITIZED(text, PROGRESS_SIZE));
    notify(message, true);
    return 0;
}

/* Most beats only read the coarse clock. Skipping beats makes the watchdog fire up to one gap
 * early, so the gap is a small fraction of the watchdog's timeout. */
void smesh_beat(void)
{
    static _Atomic int64_t next;
    struct timespec coarse;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);

    int64_t now = coarse.tv_sec * SECOND + coarse.tv_nsec / 1000;

    if (now < atomic_load_explicit(&next, memory_order_relaxed))
        return;

    int64_t gap = rank_env()->watchdog / BEATS_PER_WATCHDOG;

    atomic_store_explicit(&next, now + (gap > 0 && gap < BEAT_GAP ? gap : BEAT_GAP),
                          memory_order_relaxed);
    notify("WATCHDOG=1", false);
}
