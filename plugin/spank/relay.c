/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/relay.h"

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
#include "plugin/spank/thread.h"

#define CHUNK_SIZE 65536 /* what a pipe holds */
#define BACKLOG_MAX (4 * (size_t)CHUNK_SIZE)
#define ANSWER_TIMEOUT_S 1

/* The most descriptors that slurmstepd holds for each task, ours included, and besides. */
#define FDS_PER_TASK 12
#define FDS_BESIDES 256

/* One rank's stderr. While Slurm is slow to take the backlog, no more is read, so the rank blocks
 * just as it would have. */
struct stream {
    int from;
    int to;
    struct text backlog;
};

/* A message to the thread is a slot's index: with two descriptors to attach, without to drain.
 * A drain is answered with the same index, since the answer to an earlier one may come late. */
struct relay {
    struct board *board;
    uint32_t count;
    pthread_t thread;
    int ours;
    int theirs;
    struct pollfd *polls;
    struct stream streams[];
};

union descriptors {
    struct cmsghdr header;
    char space[CMSG_SPACE(2 * sizeof(int))];
};

static void close_stream(struct stream *stream)
{
    if (stream->from >= 0)
        close(stream->from);
    if (stream->to >= 0)
        close(stream->to);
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

/* Returns how much Slurm took. If it has closed its end, ours is closed too, as the rank expects.
 */
static size_t pass_on(struct stream *stream, const char *bytes, size_t count)
{
    ssize_t taken = write(stream->to, bytes, count);

    if (taken < 0 && errno != EAGAIN && errno != EINTR)
        close_stream(stream);
    return taken > 0 ? (size_t)taken : 0;
}

static void send_backlog(struct stream *stream)
{
    struct text *backlog = &stream->backlog;
    size_t taken = pass_on(stream, backlog->data, backlog->length);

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

    size_t taken = stream->backlog.length ? 0 : pass_on(stream, bytes, (size_t)count);

    if (stream->from >= 0)
        text_add_bytes(&stream->backlog, bytes + taken, (size_t)count - taken);
    return true;
}

/* A child that the rank left behind may go on writing, so this takes no more than a pipeful. */
static void drain(struct relay *relay, uint32_t local)
{
    struct stream *stream = &relay->streams[local];

    if (stream->from >= 0 && stream->backlog.length < BACKLOG_MAX)
        copy_chunk(stream, &relay->board->slots[local]);
}

/* Returns false when it is time to end. */
static bool take_message(struct relay *relay)
{
    union descriptors control;
    uint32_t local = UINT32_MAX;
    struct msghdr message = {.msg_iov = &(struct iovec){&local, sizeof(local)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    int fds[2];

    if (recvmsg(relay->ours, &message, MSG_CMSG_CLOEXEC) <= 0 || local >= relay->count)
        return false;
    if (message.msg_controllen == 0) {
        drain(relay, local);
        send(relay->ours, &local, sizeof(local), MSG_DONTWAIT | MSG_NOSIGNAL);
    } else if (control.header.cmsg_len == CMSG_LEN(sizeof(fds))) {
        memcpy(fds, CMSG_DATA(&control.header), sizeof(fds));
        relay->streams[local] = (struct stream){.from = fds[0], .to = fds[1]};
        fcntl(fds[0], F_SETFL, O_NONBLOCK);
        fcntl(fds[1], F_SETFL, O_NONBLOCK);
    }
    return true;
}

static void *run(void *arg)
{
    struct relay *relay = arg;
    struct pollfd *polls = relay->polls;

    thread_keep_descriptors(&relay->ours, 1);
    do {
        for (uint32_t i = 0; i < relay->count; i++) {
            struct stream *stream = &relay->streams[i];

            polls[i] = stream->backlog.length ? (struct pollfd){stream->to, POLLOUT, 0}
                                              : (struct pollfd){stream->from, POLLIN, 0};
        }
        polls[relay->count] = (struct pollfd){relay->ours, POLLIN, 0};
        poll(polls, relay->count + 1, -1);
        for (uint32_t i = 0; i < relay->count; i++) {
            if (polls[i].revents && polls[i].events == POLLOUT)
                send_backlog(&relay->streams[i]);
            else if (polls[i].revents)
                copy_chunk(&relay->streams[i], &relay->board->slots[i]);
        }
    } while (!polls[relay->count].revents || take_message(relay));
    for (uint32_t i = 0; i < relay->count; i++)
        close_stream(&relay->streams[i]);
    return NULL;
}

/* A pipe that the thread could not receive would have no reader, and its rank would get SIGPIPE. */
static bool has_descriptors_for(uint32_t count)
{
    struct rlimit files;

    return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           files.rlim_cur >= FDS_BESIDES + (rlim_t)count * FDS_PER_TASK;
}

struct relay *relay_start(struct board *board, uint32_t count)
{
    if (!has_descriptors_for(count))
        return NULL;

    struct relay *relay = calloc(1, sizeof(*relay) + count * sizeof(struct stream));
    struct pollfd *polls = calloc(count + 1, sizeof(*polls));
    int pair[2];

    if (relay && polls && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0) {
        *relay = (struct relay){
            .board = board, .count = count, .ours = pair[0], .theirs = pair[1], .polls = polls};
        for (uint32_t i = 0; i < count; i++)
            relay->streams[i].from = relay->streams[i].to = -1;
        setsockopt(relay->theirs, SOL_SOCKET, SO_SNDTIMEO,
                   &(struct timeval){.tv_sec = ANSWER_TIMEOUT_S}, sizeof(struct timeval));
        if (thread_start(&relay->thread, run, relay))
            return relay;
        close(pair[0]);
        close(pair[1]);
    }
    free(polls);
    free(relay);
    return NULL;
}

static bool hand_over(const struct relay *relay, uint32_t local, int from)
{
    union descriptors control = {.header = {.cmsg_len = CMSG_LEN(2 * sizeof(int)),
                                            .cmsg_level = SOL_SOCKET,
                                            .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&local, sizeof(local)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};

    memcpy(CMSG_DATA(&control.header), (int[]){from, STDERR_FILENO}, 2 * sizeof(int));
    return sendmsg(relay->theirs, &message, MSG_NOSIGNAL) > 0;
}

void relay_attach(const struct relay *relay, struct slot *slot, uint32_t local)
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
    slot->relayed = hand_over(relay, local, ends[0]) && dup2(ends[1], STDERR_FILENO) >= 0;
    close(ends[0]);
    close(ends[1]);
}

void relay_drain(const struct relay *relay, uint32_t local)
{
    if (!relay || send(relay->theirs, &local, sizeof(local), MSG_NOSIGNAL) <= 0)
        return;

    int64_t deadline = clock_steady() + ANSWER_TIMEOUT_S * SECOND;
    uint32_t drained = UINT32_MAX;

    while (drained != local && clock_steady() < deadline) {
        poll(&(struct pollfd){relay->theirs, POLLIN, 0}, 1, clock_poll_timeout(deadline));
        recv(relay->theirs, &drained, sizeof(drained), MSG_DONTWAIT);
    }
}

void relay_destroy(struct relay *relay)
{
    if (!relay)
        return;
    shutdown(relay->theirs, SHUT_WR);
    if (!thread_join(relay->thread))
        return;
    close(relay->ours);
    close(relay->theirs);
    free(relay->polls);
    free(relay);
}
