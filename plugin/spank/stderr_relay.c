/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/stderr_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "plugin/spank/thread.h"

#define CHUNK_SIZE 65536 /* what a pipe holds */
#define BACKLOG_MAX (4 * (size_t)CHUNK_SIZE)
#define ANSWER_TIMEOUT_S 1
#define JOIN_TIMEOUT_S 2

/* Upper bounds on slurmstepd's descriptors, including ours. */
#define FDS_PER_TASK 12
#define FDS_BASE 256

/* One rank's stderr. Nothing more is read while there is a backlog, so the rank blocks as it would
 * without the relay. */
struct stream {
    int from;
    int to;
    struct text backlog;
};

/* A message to the thread is a slot's index: with two descriptors to attach, without to drain.
 * A drain is answered with the same index, since the answer to an earlier one may come late. */
struct stderr_relay {
    struct board *board;
    uint32_t count;
    pthread_t thread;
    int thread_fd;
    int caller_fd;
    struct pollfd *polls;
    struct stream streams[];
};

union descriptors {
    struct cmsghdr header;
    char space[CMSG_SPACE(2 * sizeof(int))];
};

static void close_stream(struct stream *stream)
{
    file_close_all((int[]){stream->from, stream->to}, 2);
    text_clear(&stream->backlog);
    stream->from = stream->to = -1;
}

static void keep_tail(struct slot *slot, const char *bytes, size_t count)
{
    uint64_t total = slot->tail_bytes;

    for (size_t i = count > TAIL_SIZE ? count - TAIL_SIZE : 0; i < count;) {
        size_t at = (total + i) % TAIL_SIZE;
        size_t piece = count - i < TAIL_SIZE - at ? count - i : TAIL_SIZE - at;

        memcpy(slot->tail + at, bytes + i, piece);
        i += piece;
    }
    slot->tail_bytes = total + count;
}

/* Returns the bytes written. If Slurm has closed its pipe, the rank's is closed too. */
static size_t write_to_slurm(struct stream *stream, const char *bytes, size_t count)
{
    ssize_t taken = write(stream->to, bytes, count);

    if (taken < 0 && errno != EAGAIN && errno != EINTR)
        close_stream(stream);
    return taken > 0 ? (size_t)taken : 0;
}

static void send_backlog(struct stream *stream)
{
    struct text *backlog = &stream->backlog;
    size_t taken = write_to_slurm(stream, backlog->data, backlog->length);

    if (taken > 0) {
        backlog->length -= taken;
        memmove(backlog->data, backlog->data + taken, backlog->length);
    }
}

/* Returns whether anything was read. */
static bool copy_chunk(struct stream *stream, struct slot *slot)
{
    char bytes[CHUNK_SIZE];
    ssize_t count = read(stream->from, bytes, sizeof(bytes));

    if (count == 0 && stream->backlog.length == 0)
        close_stream(stream);
    if (count <= 0)
        return false;
    keep_tail(slot, bytes, (size_t)count);

    size_t taken = stream->backlog.length ? 0 : write_to_slurm(stream, bytes, (size_t)count);

    if (stream->from >= 0)
        text_add_bytes(&stream->backlog, bytes + taken, (size_t)count - taken);
    return true;
}

/* A child that the rank left behind may go on writing, so read at most one pipe's capacity. */
static void drain(struct stderr_relay *relay, uint32_t local)
{
    struct stream *stream = &relay->streams[local];

    if (stream->from >= 0 && stream->backlog.length < BACKLOG_MAX)
        copy_chunk(stream, &relay->board->slots[local]);
}

/* Returns false when the thread is to exit. */
static bool handle_request(struct stderr_relay *relay)
{
    union descriptors control;
    uint32_t local = UINT32_MAX;
    struct msghdr message = {.msg_iov = &(struct iovec){&local, sizeof(local)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    int fds[2];

    if (recvmsg(relay->thread_fd, &message, MSG_CMSG_CLOEXEC) <= 0 || local >= relay->count)
        return false;
    if (message.msg_controllen == 0) {
        drain(relay, local);
        send(relay->thread_fd, &local, sizeof(local), MSG_DONTWAIT | MSG_NOSIGNAL);
    } else if (control.header.cmsg_len == CMSG_LEN(sizeof(fds))) {
        memcpy(fds, CMSG_DATA(&control.header), sizeof(fds));
        relay->streams[local] = (struct stream){.from = fds[0], .to = fds[1]};
        fcntl(fds[0], F_SETFL, O_NONBLOCK);
        fcntl(fds[1], F_SETFL, O_NONBLOCK);
    }
    return true;
}

static void *run_thread(void *arg)
{
    struct stderr_relay *relay = arg;
    struct pollfd *polls = relay->polls;

    thread_keep_descriptors(&relay->thread_fd, 1);
    do {
        for (uint32_t i = 0; i < relay->count; i++) {
            struct stream *stream = &relay->streams[i];

            polls[i] = stream->backlog.length ? (struct pollfd){stream->to, POLLOUT, 0}
                                              : (struct pollfd){stream->from, POLLIN, 0};
        }
        polls[relay->count] = (struct pollfd){relay->thread_fd, POLLIN, 0};
        poll(polls, relay->count + 1, -1);
        for (uint32_t i = 0; i < relay->count; i++) {
            if (polls[i].revents && polls[i].events == POLLOUT)
                send_backlog(&relay->streams[i]);
            else if (polls[i].revents)
                copy_chunk(&relay->streams[i], &relay->board->slots[i]);
        }
    } while (!polls[relay->count].revents || handle_request(relay));
    for (uint32_t i = 0; i < relay->count; i++)
        close_stream(&relay->streams[i]);
    return NULL;
}

/* If the thread ran out of descriptors, a rank's pipe would have no reader and cause SIGPIPE. */
static bool has_descriptors_for(uint32_t count)
{
    struct rlimit files;

    return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           files.rlim_cur >= FDS_BASE + (rlim_t)count * FDS_PER_TASK;
}

struct stderr_relay *stderr_relay_start(struct board *board, uint32_t count)
{
    if (!has_descriptors_for(count))
        return NULL;

    struct stderr_relay *relay = calloc(1, sizeof(*relay) + count * sizeof(struct stream));
    struct pollfd *polls = calloc(count + 1, sizeof(*polls));
    int pair[2];

    if (relay && polls && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0) {
        *relay = (struct stderr_relay){.board = board,
                                       .count = count,
                                       .thread_fd = pair[0],
                                       .caller_fd = pair[1],
                                       .polls = polls};
        for (uint32_t i = 0; i < count; i++)
            relay->streams[i].from = relay->streams[i].to = -1;
        setsockopt(relay->caller_fd, SOL_SOCKET, SO_SNDTIMEO,
                   &(struct timeval){.tv_sec = ANSWER_TIMEOUT_S}, sizeof(struct timeval));
        if (thread_start(&relay->thread, run_thread, relay))
            return relay;
        file_close_all(pair, 2);
    }
    free(polls);
    free(relay);
    return NULL;
}

static bool send_descriptors(const struct stderr_relay *relay, uint32_t local, int from)
{
    union descriptors control = {.header = {.cmsg_len = CMSG_LEN(2 * sizeof(int)),
                                            .cmsg_level = SOL_SOCKET,
                                            .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&local, sizeof(local)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};

    memcpy(CMSG_DATA(&control.header), (int[]){from, STDERR_FILENO}, 2 * sizeof(int));
    return sendmsg(relay->caller_fd, &message, MSG_NOSIGNAL) > 0;
}

void stderr_relay_attach(const struct stderr_relay *relay, struct slot *slot, uint32_t local)
{
    struct stat error;
    struct stat output;
    int ends[2];

    if (!relay || fstat(STDERR_FILENO, &error) < 0 || fstat(STDOUT_FILENO, &output) < 0)
        return;
    if (S_ISREG(error.st_mode) && readlink("/proc/self/fd/2", slot->log, sizeof(slot->log) - 1) > 0)
        slot->log_offset = error.st_size;
    if (!S_ISFIFO(error.st_mode) || error.st_ino == output.st_ino || pipe2(ends, O_CLOEXEC) < 0)
        return;
    slot->relayed = send_descriptors(relay, local, ends[0]) && dup2(ends[1], STDERR_FILENO) >= 0;
    file_close_all(ends, 2);
}

void stderr_relay_drain(const struct stderr_relay *relay, uint32_t local)
{
    if (!relay || send(relay->caller_fd, &local, sizeof(local), MSG_NOSIGNAL) <= 0)
        return;

    int64_t deadline = clock_steady() + ANSWER_TIMEOUT_S * SECOND;
    uint32_t drained = UINT32_MAX;

    while (drained != local && clock_steady() < deadline) {
        poll(&(struct pollfd){relay->caller_fd, POLLIN, 0}, 1, clock_poll_timeout(deadline));
        recv(relay->caller_fd, &drained, sizeof(drained), MSG_DONTWAIT);
    }
}

void stderr_relay_destroy(struct stderr_relay *relay)
{
    if (!relay)
        return;
    shutdown(relay->caller_fd, SHUT_WR);
    if (!thread_join(relay->thread, JOIN_TIMEOUT_S))
        return;
    close(relay->thread_fd);
    close(relay->caller_fd);
    free(relay->polls);
    free(relay);
}
