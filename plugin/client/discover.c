/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/client/discover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/process.h"
#include "common/os/spawn.h"
#include "plugin/proto/controller.h"
#include "plugin/proto/messages.h"
#include "plugin/slurm/conf.h"

#define LOCAL_SOCKET_TIMEOUT_MS 5000
#define START_TIMEOUT_MS 10000

/* Reads once, and terminates the text with NUL. */
static ssize_t read_answer(int fd, char *answer, size_t size, int timeout_ms)
{
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) <= 0) {
        errno = ETIMEDOUT;
        return -1;
    }

    ssize_t count = read(fd, answer, size - 1);

    answer[count > 0 ? count : 0] = '\0';
    return count;
}

int discover_local(struct endpoint *endpoint, uint32_t job)
{
    int fd = abstract_connect(local_socket_name(conf_cluster(), job).text,
                              SOCK_SEQPACKET | SOCK_NONBLOCK);
    struct ucred peer = {0};
    char answer[256] = "";
    struct msg_endpoint reply;
    int cause = ESRCH;

    if (fd >= 0) {
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
        if (peer.uid == getuid() &&
            send(fd, &(char){LOCAL_SOCKET_GET_ENDPOINT}, 1, MSG_NOSIGNAL) == 1 &&
            read_answer(fd, answer, sizeof(answer), LOCAL_SOCKET_TIMEOUT_MS) < 0 &&
            errno == ETIMEDOUT)
            cause = ETIMEDOUT;
        close(fd);
    }

    json_t *json = json_loads(answer, 0, NULL);
    int result = MESSAGE_UNPACK(endpoint, json, &reply, NULL);

    *endpoint = (struct endpoint){
        .identity = {.job = job, .restarts = (uint32_t)reply.restarts, .uid = peer.uid},
        .port = (uint16_t)reply.port,
        .pid = peer.pid,
    };
    snprintf(endpoint->identity.cluster, sizeof(endpoint->identity.cluster), "%s", conf_cluster());
    json_decref(json);
    errno = cause;
    return result;
}

static bool is_batch_step(pid_t pid, uint32_t job)
{
    char step_title[32];

    snprintf(step_title, sizeof(step_title), "[%" PRIu32 ".batch", job);

    char *title = process_file(pid, "cmdline", 1 << 20, NULL);
    bool found = title && strstr(title, step_title);

    free(title);
    return found;
}

pid_t discover_owner(const struct job *job)
{
    const char *current_job = getenv("SLURM_JOB_ID");
    struct process process;

    if (!current_job || strtoul(current_job, NULL, 10) != job->identity.job)
        return 0;
    for (pid_t pid = getppid(); pid > 1 && process_read(pid, &process); pid = process.parent) {
        if (job->batch
                ? strcmp(process.name, "slurmstepd") == 0 && is_batch_step(pid, job->identity.job)
                : strcmp(process.name, "salloc") == 0)
            return pid;
    }
    return 0;
}

int discover_start(struct endpoint *endpoint, const struct job *job, pid_t owner_pid,
                   struct error *error)
{
    static char program[] = CONTROLLER_PROGRAM;
    char answer[sizeof(error->text)] = "";
    char id[16];
    char owner[16];
    int ready[2];

    snprintf(id, sizeof(id), "%" PRIu32, job->identity.job);
    snprintf(owner, sizeof(owner), "%d", owner_pid);
    if (pipe2(ready, O_CLOEXEC) < 0)
        return error_errno(error, "cannot start the controller");

    int result = spawn_program(&(struct spawn){.path = program,
                                               .argv = (char *[]){program, id, owner, NULL},
                                               .envp = environ,
                                               .fds = (int[]){-1, -1, -1, ready[1]},
                                               .fd_count = CONTROLLER_READY_FD + 1,
                                               .orphan = true});

    if (result < 0)
        error_errno(error, "cannot run %s", program);
    close(ready[1]);
    if (result == 0)
        read_answer(ready[0], answer, sizeof(answer), START_TIMEOUT_MS);
    close(ready[0]);
    if (result == 0 && (*answer || discover_local(endpoint, job->identity.job) < 0))
        result = error_set(error, "%s", *answer ? answer : "the controller did not start");
    return result;
}
