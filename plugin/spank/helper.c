/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/helper.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/spawn.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/options.h"
#include "plugin/spank/step_env.h"
#include "plugin/spank/thread.h"

#define TICKET_TIMEOUT (8 * SECOND)
#define CLOSE_TIMEOUT_S 10
#define JOB_TIMEOUT_MS 8000
#define RESTARTS_MAX 100
#define MESH_ARGC 9

/* The helper beside this srun, and the thread that reads from it. */
static struct {
    struct text command_line; /* which `argv` points into */
    char *argv[MESH_ARGC + 1];
    char **environment; /* a copy, since srun's threads may change the real one */
    pthread_t thread;
    bool watching;
    int exit_code;

    pthread_mutex_t lock; /* guards the fields below */
    int fd;
    bool exiting;
} mesh = {.argv = {HELPER_PROGRAM, "mesh"}, .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};

/* An `attached` helper is our child and shares our stderr. Returns its socket, or -1 with errno. */
static int start_helper(char *const *argv, char **environment, bool attached)
{
    int pair[2];

    if (!environment || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;

    int fds[] = {-1, -1, attached ? STDERR_FILENO : -1, [HELPER_FD] = pair[1]};
    pid_t pid = spawn_program(&(struct spawn){.path = argv[0],
                                              .argv = argv,
                                              .envp = environment,
                                              .fds = fds,
                                              .fd_count = HELPER_FD + 1,
                                              .orphan = !attached});

    file_close(pair[1]);
    if (pid < 0)
        file_close(pair[0]);
    return pid < 0 ? -1 : pair[0];
}

bool helper_query(const char *question, struct helper_packet *answer)
{
    int64_t deadline = clock_steady() + HELPER_QUERY_SECONDS * SECOND;
    int fd =
        start_helper((char *[]){HELPER_PROGRAM, "query", (char *)question, NULL}, environ, false);

    *answer->text = '\0';
    if (fd < 0)
        return true;

    bool answered = helper_packet_receive(fd, answer, clock_poll_timeout(deadline));

    close(fd);
    return answered || clock_steady() < deadline;
}

int helper_start_job(pid_t owner_pid, char **environment)
{
    char owner[16];

    snprintf(owner, sizeof(owner), "%d", owner_pid);

    int fd = start_helper((char *[]){HELPER_PROGRAM, "job", owner, NULL}, environment, false);

    if (fd < 0)
        slurm_error("mesh: the job's own --mesh options have no effect: cannot run %s: %m",
                    HELPER_PROGRAM);
    return fd;
}

void helper_call_job(int fd, enum helper_packet_type type, uint32_t first, int64_t second)
{
    struct helper_packet reply;

    if (fd < 0)
        return;

    bool answered = helper_packet_send(fd, type, "%" PRIu32 " %" PRId64, first, second) &&
                    helper_packet_receive(fd, &reply, JOB_TIMEOUT_MS);

    close(fd);
    if (type != HELPER_STEP_STARTED && (!answered || reply.type != HELPER_DONE))
        slurm_error("mesh: the job's own --mesh options may have no effect: %s",
                    answered ? reply.text : "its controller did not answer");
}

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

/* The launcher chooses the token, attempt and owner of its sruns. Any other makes a new token. */
static void set_mesh_arguments(spank_t spank, bool passive, bool owns_job)
{
    const char *launch = getenv(ENV_LAUNCH);
    struct text *line = &mesh.command_line;
    uint64_t bits;

    text_add(line, "%u %u ", step_item(spank, S_JOB_ID), step_item(spank, S_JOB_STEPID));
    if (launch) {
        text_add(line, "%s", launch);
    } else {
        if (getrandom(&bits, sizeof(bits), GRND_NONBLOCK) < 0)
            bits = (uint64_t)getpid();
        text_add(line, "%016" PRIx64 "%016" PRIx64 " 0 %d", (uint64_t)clock_wall(), bits,
                 owns_job ? getpid() : 0);
    }
    text_add(line, " %s %s", passive ? "passive" : "active", launch ? "launched" : "plain");

    char *rest = line->data;

    for (int i = 2; i < MESH_ARGC; i++)
        mesh.argv[i] = strsep(&rest, " ");
}

/* Call with the lock held. */
static void notify_if_exiting(void)
{
    if (mesh.exiting && mesh.fd >= 0)
        helper_packet_send(mesh.fd, HELPER_SRUN_EXITING, "%s", "");
}

static bool restart_mesh_helper(void)
{
    pthread_mutex_lock(&mesh.lock);
    close(mesh.fd);
    mesh.fd = start_helper(mesh.argv, mesh.environment, true);
    notify_if_exiting();
    pthread_mutex_unlock(&mesh.lock);
    return mesh.fd >= 0;
}

static void *watch_mesh_helper(void *unused)
{
    struct helper_packet packet;
    int restarts = 0;

    while (helper_packet_receive(mesh.fd, &packet, -1) != HELPER_DONE) {
        if (packet.type == HELPER_QUIT)
            _exit((int)strtol(packet.text, NULL, 10));
        if (!packet.type && (++restarts > RESTARTS_MAX || !restart_mesh_helper()))
            return NULL;
    }
    mesh.exit_code = (int)strtol(packet.text, NULL, 10);
    return NULL;
}

void helper_open_mesh(spank_t spank, bool passive, bool owns_job)
{
    struct helper_packet packet;

    unsetenv(ENV_TICKET);
    text_clear(&mesh.command_line);
    set_mesh_arguments(spank, passive, owns_job);
    mesh.environment = copy_environment();
    mesh.fd = start_helper(mesh.argv, mesh.environment, true);
    if (mesh.fd < 0) {
        slurm_error("mesh: the ranks run untracked: cannot run %s: %m", HELPER_PROGRAM);
        return;
    }

    int64_t deadline = clock_steady() + TICKET_TIMEOUT;

    while (helper_packet_receive(mesh.fd, &packet, clock_poll_timeout(deadline)) ==
           HELPER_VARIABLE) {
        char *value = packet.text;
        const char *name = strsep(&value, "=");

        setenv(name, value ? value : "", 1);
    }
    if (packet.type == HELPER_ERROR)
        options_refuse("%s", packet.text);
    if (packet.type != HELPER_TICKET) {
        slurm_error("mesh: the ranks run untracked: the job's controller did not answer in time");
        close(mesh.fd);
        return;
    }
    setenv(ENV_TICKET, packet.text, 1);
    mesh.watching = thread_start(&mesh.thread, watch_mesh_helper, NULL);
}

static void override_exit_code(void)
{
    fflush(NULL);
    _exit(mesh.exit_code);
}

void helper_close_mesh(void)
{
    if (!mesh.watching)
        return;
    mesh.watching = false;
    pthread_mutex_lock(&mesh.lock);
    mesh.exiting = true;
    notify_if_exiting();
    pthread_mutex_unlock(&mesh.lock);
    /* srun is inside exit() already. A handler added now runs after the other plugins' hooks. */
    if (thread_join(mesh.thread, CLOSE_TIMEOUT_S) && mesh.exit_code != 0)
        atexit(override_exit_code);
}
