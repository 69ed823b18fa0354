/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/stdin_replay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/file.h"

void stdin_replay_init(struct stdin_replay *replay)
{
    struct stat status = {0};

    fstat(STDIN_FILENO, &status);
    replay->is_file = S_ISREG(status.st_mode);
    replay->is_stream = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    replay->start = replay->is_file ? lseek(STDIN_FILENO, 0, SEEK_CUR) : 0;
}

void stdin_replay_clear(struct stdin_replay *replay)
{
    text_clear(&replay->saved);
}

/* Returns false if the attempt has ended. */
static bool wait_ready(const struct stdin_replay *replay, int fd, short events)
{
    struct pollfd fds[] = {{.fd = fd, .events = events}, {.fd = replay->stop, .events = POLLIN}};

    TEMP_FAILURE_RETRY(poll(fds, 2, -1));
    return !fds[1].revents;
}

static bool forward(const struct stdin_replay *replay, const char *bytes, size_t count)
{
    while (count > 0 && wait_ready(replay, replay->pipe[1], POLLOUT)) {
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

static void save(struct stdin_replay *replay, const char *bytes, size_t count)
{
    if (!replay->overflowed)
        text_add_bytes(&replay->saved, bytes, count);
    if (replay->saved.failed || replay->saved.length > STDIN_REPLAY_MAX) {
        replay->overflowed = true;
        text_clear(&replay->saved);
    }
}

static void *copy_input(void *arg)
{
    struct stdin_replay *replay = arg;
    bool more = forward(replay, replay->saved.data, replay->saved.length);

    while (more && wait_ready(replay, STDIN_FILENO, POLLIN)) {
        char bytes[1 << 16];
        ssize_t count = read(STDIN_FILENO, bytes, sizeof(bytes));

        if (count > 0)
            save(replay, bytes, (size_t)count);
        more = count > 0 ? forward(replay, bytes, (size_t)count) : count < 0 && errno == EAGAIN;
    }
    close(replay->pipe[1]);
    return NULL;
}

int stdin_replay_begin(struct stdin_replay *replay, struct error *error)
{
    if (replay->is_file)
        lseek(STDIN_FILENO, replay->start, SEEK_SET);
    if (!replay->is_stream)
        return STDIN_FILENO;
    replay->stop = eventfd(0, EFD_CLOEXEC);
    if (replay->stop >= 0 && pipe2(replay->pipe, O_CLOEXEC) == 0) {
        fcntl(replay->pipe[1], F_SETFL, O_NONBLOCK);
        errno = pthread_create(&replay->thread, NULL, copy_input, replay);
        if (errno == 0)
            return replay->pipe[0];
        file_close_all(replay->pipe, 2);
    }
    error_errno(error, "cannot pass on standard input");
    file_close(replay->stop);
    return -1;
}

void stdin_replay_end(struct stdin_replay *replay)
{
    if (!replay->is_stream)
        return;
    eventfd_write(replay->stop, 1);
    pthread_join(replay->thread, NULL);
    close(replay->pipe[0]);
    close(replay->stop);
}
