/* SPDX-License-Identifier: MIT */
/* Signs of life, in systemd's notify protocol. No descriptor is kept between calls, so a program
 * may fork, or close all that it has. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/text/harmless.h"
#include "common/text/units.h"
#include "contrib/libsmesh/failure.h"
#include "contrib/libsmesh/self.h"
#include "contrib/libsmesh/smesh.h"

#define BEAT_GAP (100 * MILLISECOND)
#define BEATS_PER_WATCHDOG 32
#define PROGRESS_SIZE 256

static int notify(const char *message, int flags)
{
    const struct address *to = &self()->notify;
    const struct timeval patience = {.tv_sec = 10};

    if (!to->length)
        return 0;

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));

    ssize_t sent = TEMP_FAILURE_RETRY(sendto(fd, message, strlen(message), flags | MSG_NOSIGNAL,
                                             (const struct sockaddr *)&to->name, to->length));
    int saved = errno;

    close(fd);
    errno = saved;
    return sent < 0 ? -1 : 0;
}

int smesh_ready(void)
{
    if (notify("READY=1", 0) < 0)
        return error_errno(failure(), "cannot tell the mesh that this rank is ready");
    return 0;
}

int smesh_progress(const char *text)
{
    char message[sizeof("STATUS=") + PROGRESS_SIZE];

    snprintf(message, sizeof(message), "STATUS=%s", HARMLESS(text, PROGRESS_SIZE));
    if (notify(message, 0) < 0)
        return error_errno(failure(), "cannot tell the mesh of this rank's progress");
    return 0;
}

/* Most beats only read the coarse clock. Those that are skipped make the watchdog early by one gap
 * at most, so the gap is a small part of it. */
void smesh_beat(void)
{
    static _Atomic int64_t next;
    struct timespec coarse;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);

    int64_t now = coarse.tv_sec * SECOND + coarse.tv_nsec / 1000;

    if (now < atomic_load_explicit(&next, memory_order_relaxed))
        return;

    int saved = errno;
    int64_t gap = self()->watchdog / BEATS_PER_WATCHDOG;

    atomic_store_explicit(&next, now + (gap > 0 && gap < BEAT_GAP ? gap : BEAT_GAP),
                          memory_order_relaxed);
    notify("WATCHDOG=1", MSG_DONTWAIT);
    errno = saved;
}
