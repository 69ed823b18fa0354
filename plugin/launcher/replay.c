/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/replay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text/text.h"

struct replay {
    off_t start; /* where a file stood at first, or -1 */
    bool is_stream;
    struct text kept;
    bool overflowed;

    /* While an attempt runs, the thread owns the fields above and the pipe's writing end. */
    pthread_t thread;
    int pipe[2];
    int stop;
};

struct replay *replay_create(void)
{
    struct replay *replay = calloc(1, sizeof(*replay));
    struct stat status = {0};

    if (!replay)
        return NULL;
    fstat(STDIN_FILENO, &status);
    replay->start = S_ISREG(status.st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    replay->is_stream = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    return replay;
}

void replay_destroy(struct replay *replay)
{
    if (!replay)
        return;
    text_clear(&replay->kept);
    free(replay);
}

/* Returns false when the attempt has ended. */
static bool await(const struct replay *replay, int fd, short events)
{
    struct pollfd fds[] = {{.fd = fd, .events = events}, {.fd = replay->stop, .events = POLLIN}};

    while (poll(fds, 2, -1) < 0 && errno == EINTR)
        ;
    return !fds[1].revents;
}

static bool pass_on(const struct replay *replay, const char *bytes, size_t count)
{
    while (count > 0 && await(replay, replay->pipe[1], POLLOUT)) {
        ssize_t written = write(replay->pipe[1], bytes, count);

        if (written < 0 && errno != EAGAIN)
            return false;
        if (written > 0) {
            bytes += written;
            count -= (size_t)written;
        }
    }
    return count == 0;
}

static void keep(struct replay *replay, const char *bytes, size_t count)
{
    if (!replay->overflowed)
        text_add_bytes(&replay->kept, bytes, count);
    if (replay->kept.failed || replay->kept.length > REPLAY_MAX) {
        replay->overflowed = true;
        text_clear(&replay->kept);
    }
}

static void *feed(void *arg)
{
    struct replay *replay = arg;
    bool going = pass_on(replay, replay->kept.data, replay->kept.length);

    while (going && await(replay, STDIN_FILENO, POLLIN)) {
        char bytes[1 << 16];
        ssize_t count = read(STDIN_FILENO, bytes, sizeof(bytes));

        if (count > 0)
            keep(replay, bytes, (size_t)count);
        going = count > 0 ? pass_on(replay, bytes, (size_t)count) : count < 0 && errno == EAGAIN;
    }
    close(replay->pipe[1]);
    return NULL;
}

int replay_begin(struct replay *replay, struct error *error)
{
    if (replay->start >= 0)
        lseek(STDIN_FILENO, replay->start, SEEK_SET);
    if (!replay->is_stream)
        return STDIN_FILENO;
    replay->stop = eventfd(0, EFD_CLOEXEC);
    if (replay->stop >= 0 && pipe2(replay->pipe, O_CLOEXEC) == 0) {
        fcntl(replay->pipe[1], F_SETFL, O_NONBLOCK);
        errno = pthread_create(&replay->thread, NULL, feed, replay);
        if (errno == 0)
            return replay->pipe[0];
        close(replay->pipe[0]);
        close(replay->pipe[1]);
    }
    error_errno(error, "cannot pass on standard input");
    if (replay->stop >= 0)
        close(replay->stop);
    return -1;
}

void replay_end(struct replay *replay)
{
    if (!replay->is_stream)
        return;
    eventfd_write(replay->stop, 1);
    pthread_join(replay->thread, NULL);
    close(replay->pipe[0]);
    close(replay->stop);
}

bool replay_is_whole(const struct replay *replay)
{
    return !replay->overflowed;
}
