/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/escort.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "paths.h"
#include "plugin/proto/helper.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/options.h"
#include "plugin/spank/thread.h"

#define TICKET_TIMEOUT (8 * SECOND)
#define END_TIMEOUT_S 10
#define REVIVALS_MAX 100

static struct {
    struct errand errand;
    char **environment; /* srun's at the launch: its own threads may change the real one */
    pthread_t thread;
    bool watching;
    int exit_code;

    pthread_mutex_t lock;
    int fd;
    bool ending;
} escort = {.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};

static char **copy_environment(void)
{
    size_t count = 0;

    while (environ[count])
        count++;

    char **copy = calloc(count + 1, sizeof(*copy));

    for (size_t i = 0; copy && i < count; i++)
        copy[i] = strdup(environ[i]);
    return copy;
}

/* Returns our end of the new keeper's socket, or -1. */
static int start_keeper(void)
{
    static char program[] = MESH_LIBEXECDIR "/smesh-keeper";
    struct errand *errand = &escort.errand;
    char numbers[4][16];
    char *argv[] = {program,
                    numbers[0],
                    numbers[1],
                    errand->token,
                    numbers[2],
                    numbers[3],
                    errand->passive ? "passive" : "active",
                    errand->launched ? "launched" : "plain",
                    NULL};
    int pair[2];

    snprintf(numbers[0], sizeof(*numbers), "%u", errand->job);
    snprintf(numbers[1], sizeof(*numbers), "%u", errand->step);
    snprintf(numbers[2], sizeof(*numbers), "%u", errand->attempt);
    snprintf(numbers[3], sizeof(*numbers), "%d", errand->owner_pid);
    if (!escort.environment || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;

    pid_t pid = spawn_program(&(struct spawn){.path = program,
                                              .argv = argv,
                                              .envp = escort.environment,
                                              .fds = (int[]){-1, -1, STDERR_FILENO, pair[1]},
                                              .fd_count = 4});
    int cause = errno;

    close(pair[1]);
    if (pid < 0)
        close(pair[0]);
    errno = cause;
    return pid < 0 ? -1 : pair[0];
}

/* Returns the line's kind, or 0 if none came. */
static char read_line(char line[KEEPER_LINE_MAX], int patience_ms)
{
    ssize_t count = 0;

    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){escort.fd, POLLIN, 0}, 1, patience_ms)) > 0)
        count = recv(escort.fd, line, KEEPER_LINE_MAX - 1, 0);
    line[count > 0 ? count : 0] = '\0';
    return line[0];
}

/* Call with the lock held. */
static void tell_if_ending(void)
{
    if (escort.ending && escort.fd >= 0)
        send(escort.fd, &(char){KEEPER_SRUN_ENDS}, 1, MSG_NOSIGNAL);
}

static bool revive_keeper(void)
{
    pthread_mutex_lock(&escort.lock);
    close(escort.fd);
    escort.fd = start_keeper();
    tell_if_ending();
    pthread_mutex_unlock(&escort.lock);
    return escort.fd >= 0;
}

static void *watch(void *unused)
{
    char line[KEEPER_LINE_MAX];
    int revivals = 0;
    char kind;

    while ((kind = read_line(line, -1)) != KEEPER_DONE) {
        if (kind == KEEPER_QUIT)
            _exit((int)strtol(line + 1, NULL, 10));
        if (kind == 0 && (++revivals > REVIVALS_MAX || !revive_keeper()))
            return NULL;
    }
    escort.exit_code = (int)strtol(line + 1, NULL, 10);
    return NULL;
}

void escort_begin(const struct errand *errand)
{
    char line[KEEPER_LINE_MAX];

    unsetenv(ENV_TICKET);
    escort.errand = *errand;
    escort.environment = copy_environment();
    escort.fd = start_keeper();
    if (escort.fd < 0) {
        slurm_error("mesh: the ranks run untracked: cannot run " MESH_LIBEXECDIR
                    "/smesh-keeper: %m");
        return;
    }

    int64_t deadline = clock_steady() + TICKET_TIMEOUT;
    char kind;

    while ((kind = read_line(line, clock_poll_timeout(deadline))) == KEEPER_VARIABLE) {
        char *value = line + 1;
        const char *name = strsep(&value, "=");

        setenv(name, value ? value : "", 1);
    }
    if (kind == KEEPER_REFUSAL)
        options_refuse("%s", line + 1);
    if (kind != KEEPER_TICKET) {
        slurm_error("mesh: the ranks run untracked: the job's controller did not answer in time");
        close(escort.fd);
        return;
    }
    setenv(ENV_TICKET, line + 1, 1);
    escort.watching = thread_start(&escort.thread, watch, NULL);
}

static void exit_as_the_mesh_says(void)
{
    fflush(NULL);
    _exit(escort.exit_code);
}

void escort_end(void)
{
    struct timespec deadline;

    if (!escort.watching)
        return;
    escort.watching = false;
    pthread_mutex_lock(&escort.lock);
    escort.ending = true;
    tell_if_ending();
    pthread_mutex_unlock(&escort.lock);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += END_TIMEOUT_S;
    /* srun is inside exit() already. A handler added now runs after the other plugins' hooks. */
    if (pthread_timedjoin_np(escort.thread, NULL, &deadline) == 0 && escort.exit_code != 0)
        atexit(exit_as_the_mesh_says);
}
