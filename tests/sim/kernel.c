/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/kernel.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/abstract.h"
#include "common/os/cgroup.h"
#include "common/os/process.h"
#include "common/os/spawn.h"

#define FIRST_PID 100
#define PROCESSES_MAX 4096

/* Lower descriptors are real ones, unless the process has inherited them. */
#define FIRST_DESCRIPTOR 32

struct sim_packet {
    struct sim_packet *prev, *next;
    size_t size;
    char bytes[];
};

struct listener {
    struct listener *next;
    struct sim_socket socket;
    char name[128];
};

DECLARE_REAL(close);
DECLARE_REAL(read);
DECLARE_REAL(opendir);

static struct sim_process *processes[PROCESSES_MAX];
static int process_count;
static struct listener *listeners;

static int fail_with(int cause)
{
    errno = cause;
    return -1;
}

/* ---- Sockets ---- */

struct sim_socket *sim_socket(void)
{
    return sim_alloc(sizeof(struct sim_socket));
}

struct sim_socket *sim_socket_pair(void)
{
    struct sim_socket *socket = sim_socket();

    socket->peer = sim_socket();
    socket->peer->peer = socket;
    return socket;
}

int sim_open(struct sim_socket *socket)
{
    int fd = FIRST_DESCRIPTOR;

    while (fd < SIM_DESCRIPTORS_MAX && sim_current->fds[fd])
        fd++;
    if (fd == SIM_DESCRIPTORS_MAX)
        sim_fail("%s leaks descriptors", sim_current->name);
    sim_current->fds[fd] = socket;
    return fd;
}

struct sim_socket *sim_socket_of(const struct sim_process *process, int fd)
{
    return process && fd >= 0 && fd < SIM_DESCRIPTORS_MAX ? process->fds[fd] : NULL;
}

bool sim_is_readable(const struct sim_socket *socket)
{
    return socket->packets || socket->at_end;
}

static void wake_reader(struct sim_socket *socket)
{
    if (socket->reader && !socket->reader->armed)
        sim_arm(socket->reader, 0);
}

void sim_deliver(struct sim_socket *socket, const void *bytes, size_t size)
{
    struct sim_packet *packet = sim_alloc(sizeof(*packet) + size);

    packet->size = size;
    memcpy(packet->bytes, bytes, size);
    DL_APPEND(socket->packets, packet);
    wake_reader(socket);
    if (socket->on_packet)
        socket->on_packet(socket->arg);
}

ssize_t sim_receive(struct sim_socket *socket, void *bytes, size_t size)
{
    struct sim_packet *packet = socket->packets;

    if (!packet)
        return socket->at_end ? 0 : fail_with(EAGAIN);
    size = MIN(size, packet->size);
    memcpy(bytes, packet->bytes, size);
    DL_DELETE(socket->packets, packet);
    free(packet);
    return (ssize_t)size;
}

static void end_input(struct sim_socket *socket)
{
    socket->at_end = true;
    wake_reader(socket);
}

void sim_close(struct sim_socket *socket)
{
    if (socket->shared)
        return;
    if (socket->peer)
        end_input(socket->peer);
    if (socket->on_close)
        socket->on_close(socket->arg);
}

static struct sim_socket *dequeue(struct sim_socket *listener)
{
    struct sim_socket *socket = NULL;

    sim_receive(listener, &socket, sizeof(socket));
    return socket;
}

void sim_enqueue(struct sim_socket *listener, struct sim_socket *socket)
{
    sim_deliver(listener, &socket, sizeof(socket));
}

static void close_listener(void *arg)
{
    struct listener *listener = arg;

    for (struct sim_socket *waiting; (waiting = dequeue(&listener->socket));)
        sim_close(waiting);
    LL_DELETE(listeners, listener);
}

struct sim_socket *sim_find_listener(const char *name)
{
    for (struct listener *listener = listeners; listener; listener = listener->next) {
        if (strcmp(listener->name, name) == 0)
            return &listener->socket;
    }
    return NULL;
}

int sim_listen(const char *name)
{
    if (sim_find_listener(name))
        return fail_with(EADDRINUSE);

    struct listener *listener = sim_alloc(sizeof(*listener));

    listener->socket = (struct sim_socket){.on_close = close_listener, .arg = listener};
    snprintf(listener->name, sizeof(listener->name), "%s", name);
    LL_PREPEND(listeners, listener);
    return sim_open(&listener->socket);
}

static struct sim_socket *own_socket(int fd)
{
    struct sim_socket *socket = sim_socket_of(sim_current, fd);

    if (!socket)
        sim_fail("%s uses descriptor %d, which is not open", sim_current->name, fd);
    return socket;
}

FAKE(int, abstract_bind, const char *name, int type)
{
    return sim_listen(name);
}

FAKE(bool, abstract_peer_is, int fd, uid_t uid)
{
    return true;
}

FAKE(int, socketpair, int domain, int type, int protocol, int fds[2])
{
    struct sim_socket *socket = sim_socket_pair();

    fds[0] = sim_open(socket);
    fds[1] = sim_open(socket->peer);
    return 0;
}

FAKE(int, accept4, int fd, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    struct sim_socket *socket = dequeue(own_socket(fd));

    return socket ? sim_open(socket) : -1;
}

FAKE(int, close, int fd)
{
    struct sim_socket *socket = sim_socket_of(sim_current, fd);

    if (!socket)
        return REAL(close)(fd);
    sim_current->fds[fd] = NULL;
    sim_close(socket);
    return 0;
}

FAKE(ssize_t, read, int fd, void *bytes, size_t size)
{
    struct sim_socket *socket = sim_socket_of(sim_current, fd);

    return socket ? sim_receive(socket, bytes, size) : REAL(read)(fd, bytes, size);
}

FAKE(ssize_t, recv, int fd, void *bytes, size_t size, int flags)
{
    assert(!(flags & MSG_PEEK));
    return sim_receive(own_socket(fd), bytes, size);
}

/* Every packet comes with the credentials of this user. */
FAKE(ssize_t, recvmsg, int fd, struct msghdr *message, int flags)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    struct ucred sender = {.uid = getuid()};

    *header = (struct cmsghdr){CMSG_LEN(sizeof(sender)), SOL_SOCKET, SCM_CREDENTIALS};
    memcpy(CMSG_DATA(header), &sender, sizeof(sender));
    message->msg_controllen = CMSG_SPACE(sizeof(sender));
    return sim_receive(own_socket(fd), message->msg_iov->iov_base, message->msg_iov->iov_len);
}

FAKE(ssize_t, send, int fd, const void *bytes, size_t size, int flags)
{
    struct sim_socket *socket = sim_socket_of(sim_current, fd);

    if (!socket || socket->at_end)
        return fail_with(socket ? EPIPE : EBADF);
    sim_deliver(socket->peer, bytes, size);
    return (ssize_t)size;
}

/* Nothing can block, so every timeout passes at once. */
FAKE(int, poll, struct pollfd *fds, nfds_t count, int timeout)
{
    int ready = 0;

    for (nfds_t i = 0; i < count; i++) {
        fds[i].revents = sim_is_readable(own_socket(fds[i].fd)) ? POLLIN : 0;
        ready += fds[i].revents != 0;
    }
    return ready;
}

FAKE(int, usleep, useconds_t duration)
{
    sim_now += duration;
    return 0;
}

/* ---- Processes ---- */

struct sim_process *sim_spawn(struct sim_host *host, const char *format, ...)
{
    struct sim_process *process = sim_alloc(sizeof(*process));
    va_list args;

    if (process_count == PROCESSES_MAX)
        sim_fail("processes are started without end");
    va_start(args, format);
    vsnprintf(process->name, sizeof(process->name), format, args);
    va_end(args);
    process->host = host;
    process->pid = FIRST_PID + process_count;
    process->parent = sim_current ? sim_current->pid : 1;
    processes[process_count++] = process;
    return process;
}

struct sim_process *sim_find_process(pid_t pid)
{
    int index = pid - FIRST_PID;

    return index >= 0 && index < process_count && !processes[index]->dead ? processes[index] : NULL;
}

void sim_exit(struct sim_process *process, int wait_status)
{
    if (!process || process->dead)
        return;
    if (WIFSIGNALED(wait_status))
        sim_trace("%s dies of signal %d", process->name, WTERMSIG(wait_status));
    else
        sim_trace("%s exits with %d", process->name, WEXITSTATUS(wait_status));
    process->dead = true;
    process->wait_status = wait_status;
    for (int fd = 0; fd < SIM_DESCRIPTORS_MAX; fd++) {
        if (process->fds[fd])
            sim_close(process->fds[fd]);
    }
    if (process->pidfd)
        end_input(process->pidfd);
    if (process->on_exit)
        process->on_exit(process->arg);
}

void sim_signal(struct sim_process *process, int signal)
{
    struct signalfd_siginfo info = {.ssi_signo = (uint32_t)signal,
                                    .ssi_pid = sim_current ? (uint32_t)sim_current->pid : 1};

    if (!process || process->dead)
        return;
    sim_trace("signal %d to %s", signal, process->name);
    if (process->on_signal)
        process->on_signal(process->arg, signal, sim_current);
    if (signal == SIGCONT && process->stopped) {
        process->stopped = false;
        sim_requeue_overdue();
    }
    if (signal == SIGKILL)
        sim_exit(process, SIGKILL);
    else if (signal == SIGSTOP)
        process->stopped = true;
    else if (process->signals)
        sim_deliver(process->signals, &info, sizeof(info));
}

FAKE(int, kill, pid_t pid, int signal)
{
    struct sim_process *process = sim_find_process(pid);

    if (pid <= 0)
        sim_fail("%s signals the process group %d", sim_current->name, -pid);
    if (signal)
        sim_signal(process, signal);
    return process ? 0 : fail_with(ESRCH);
}

FAKE(int, signalfd, int fd, const sigset_t *mask, int flags)
{
    return sim_open(sim_current->signals);
}

FAKE(pid_t, getppid, void)
{
    return sim_current->parent;
}

FAKE(pid_t, spawn_wait, pid_t pid, int64_t deadline, int *wait_status)
{
    return sim_find_process(pid) ? 0 : pid;
}

FAKE(int, process_pidfd, pid_t pid)
{
    struct sim_process *process = sim_find_process(pid);

    if (!process)
        return fail_with(ESRCH);
    if (!process->pidfd)
        process->pidfd = sim_socket();
    return sim_open(process->pidfd);
}

FAKE(bool, process_read, pid_t pid, struct process *result)
{
    const struct sim_process *process = sim_find_process(pid);

    if (process)
        *result = (struct process){.state = process->stopped ? 'T' : 'S',
                                   .parent = process->parent,
                                   .ignored = process->ignored};
    return process;
}

FAKE(size_t, process_tree, pid_t root, pid_t *pids, size_t most)
{
    size_t count = 0;

    pids[count++] = root;
    for (int i = 0; i < process_count && count < most; i++) {
        if (processes[i]->parent == root && !processes[i]->dead)
            pids[count++] = processes[i]->pid;
    }
    return count;
}

/* There are no cgroups, and /proc lists no process, so ranks leave no orphans. */

FAKE(bool, cgroup_of, pid_t pid, const char *controller, struct cgroup *cgroup)
{
    return false;
}

FAKE(bool, cgroup_is_frozen, pid_t pid)
{
    return false;
}

FAKE(DIR *, opendir, const char *path)
{
    return REAL(opendir)(strcmp(path, "/proc") == 0 ? getenv("SMESH_STATE_DIR") : path);
}
