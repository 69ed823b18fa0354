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
#include "common/wire/field.h"
#include "common/wire/ports.h"
#include "paths.h"
#include "plugin/slurm/conf.h"

#define LOCAL_SOCKET_TIMEOUT_MS 5000
#define START_TIMEOUT_MS 10000

/* Reads what the other end writes in one go. */
static ssize_t read_answer(int fd, char *answer, size_t size, int patience_ms)
{
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, patience_ms) <= 0) {
        errno = ETIMEDOUT;
        return -1;
    }

    ssize_t count = read(fd, answer, size - 1);

    answer[count > 0 ? count : 0] = '\0';
    return count;
}

int discover_local(struct endpoint *home, uint32_t job)
{
    int fd = abstract_connect(ports_local_socket(conf_cluster(), job).text,
                              SOCK_SEQPACKET | SOCK_NONBLOCK);
    struct ucred peer = {0};
    char answer[256] = "";
    int cause = ESRCH;

    if (fd >= 0) {
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
        if (peer.uid == getuid() && send(fd, &(char){LOCAL_SOCKET_WHERE}, 1, MSG_NOSIGNAL) == 1 &&
            read_answer(fd, answer, sizeof(answer), LOCAL_SOCKET_TIMEOUT_MS) < 0 &&
            errno == ETIMEDOUT)
            cause = ETIMEDOUT;
        close(fd);
    }

    json_t *where = json_loads(answer, 0, NULL);

    *home = (struct endpoint){
        .identity = {.job = job,
                     .restarts = (uint32_t)field_number(where, "restarts"),
                     .uid = peer.uid},
        .port = (uint16_t)field_number(where, "port"),
        .pid = peer.pid,
    };
    snprintf(home->identity.cluster, sizeof(home->identity.cluster), "%s", conf_cluster());
    json_decref(where);
    errno = cause;
    return home->port ? 0 : -1;
}

static bool is_batch_step(pid_t pid, uint32_t job)
{
    char mark[32];

    snprintf(mark, sizeof(mark), "[%" PRIu32 ".batch", job);

    char *title = process_file(pid, "cmdline", 1 << 20, NULL);
    bool found = title && strstr(title, mark);

    free(title);
    return found;
}

pid_t discover_owner(const struct job *job)
{
    const char *inside = getenv("SLURM_JOB_ID");
    struct process process;

    if (!inside || strtoul(inside, NULL, 10) != job->identity.job)
        return 0;
    for (pid_t pid = getppid(); pid > 1 && process_read(pid, &process); pid = process.parent) {
        if (job->batch
                ? strcmp(process.name, "slurmstepd") == 0 && is_batch_step(pid, job->identity.job)
                : strcmp(process.name, "salloc") == 0)
            return pid;
    }
    return 0;
}

int discover_start(struct endpoint *home, const struct job *job, pid_t owner_pid,
                   struct error *error)
{
    static char program[] = MESH_LIBEXECDIR "/smesh-controller";
    char answer[sizeof(error->text)] = "";
    char id[16];
    char anchor_id[16];
    int ready[2];

    snprintf(id, sizeof(id), "%" PRIu32, job->identity.job);
    snprintf(anchor_id, sizeof(anchor_id), "%d", owner_pid);
    if (pipe2(ready, O_CLOEXEC) < 0)
        return error_errno(error, "cannot start the controller");

    int result = spawn_program(&(struct spawn){.path = program,
                                               .argv = (char *[]){program, id, anchor_id, NULL},
                                               .envp = environ,
                                               .fds = (int[]){-1, -1, -1, ready[1]},
                                               .fd_count = 4,
                                               .orphan = true});

    if (result < 0)
        error_errno(error, "cannot run %s", program);
    close(ready[1]);
    if (result == 0)
        read_answer(ready[0], answer, sizeof(answer), START_TIMEOUT_MS);
    close(ready[0]);
    if (result == 0 && (*answer || discover_local(home, job->identity.job) < 0))
        result = error_set(error, "%s", *answer ? answer : "the controller did not start");
    return result;
}
