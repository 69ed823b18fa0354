/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/respawn.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "paths.h"
#include "plugin/spank/environment.h"
#include "plugin/spank/proctrack.h"
#include "plugin/spank/thread.h"

#define REAP_INTERVAL_MS 100

/* From Slurm 23.11 on. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern spank_err_t spank_prepend_task_argv(spank_t spank, int argc, const char *argv[])
    __attribute__((weak));

struct respawn {
    struct supervision *shared;
    int shared_fd;
    int program_fd; /* or -1 if the supervisor was not built as a program */
    sem_t over;     /* posted when Slurm has reaped all tasks */
    pid_t group;    /* theirs */
};

/* What ranks leave behind becomes slurmstepd's child, and slurmstepd stops reaping with its last
 * task. proctrack/pgid would take the zombies for processes that it cannot kill, and drain the
 * node. This thread lasts as long as the process, since more may be orphaned at any time. */
_Noreturn static void *reap_leftovers(void *arg)
{
    struct respawn *respawn = arg;

    thread_keep_descriptors(NULL, 0);
    TEMP_FAILURE_RETRY(sem_wait(&respawn->over));
    for (;;) {
        if (waitpid(-respawn->group, NULL, 0) < 0)
            poll(NULL, 0, REAP_INTERVAL_MS);
    }
}

struct respawn *respawn_create(const struct board *board, uint32_t restarts)
{
    static struct respawn respawn;
    pthread_t reaper;

    sem_init(&respawn.over, 0, 0);
    if (proctrack_signals_process_group() && !thread_start(&reaper, reap_leftovers, &respawn))
        return NULL;

    struct supervision *shared = MAP_FAILED;
    size_t size = sizeof(*shared) + board->slot_count * sizeof(*shared->ranks);
    int fd = memfd_create("slurm-mesh-respawn", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    snprintf(shared->socket, sizeof(shared->socket), "%s" RESPAWN_SOCKET, board->sockets);
    shared->stepd = getpid();
    shared->signals_only_tasks = proctrack_signals_only_tasks();
    shared->signals_only_group = proctrack_signals_process_group();
    shared->restarts = restarts;
    respawn.shared = shared;
    respawn.shared_fd = fd;
    respawn.program_fd = open(MESH_LIBEXECDIR "/" SUPERVISOR_NAME, O_PATH | O_CLOEXEC);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return &respawn;
}

void respawn_finish(struct respawn *respawn, pid_t group)
{
    respawn->group = group;
    sem_post(&respawn->over);
}

const struct supervision *respawn_supervision(const struct respawn *respawn)
{
    return respawn->shared;
}

/* Under --multi-prog the second word is the text of the file, whose lines start with task ids. */
static bool is_multi_prog(int argc, char **argv)
{
    const char *text = argc > 1 ? argv[1] + strspn(argv[1], " \t\r\n") : "";

    return *text && strchr("0123456789*#", *text) && strpbrk(text, " \t");
}

/* Slurm completes the first word itself when --bcast names a folder, and hands the command to an
 * OCI runtime, which passes on no descriptor, under --container. */
static bool can_exec(const struct respawn *respawn, spank_t spank, int argc, char **argv)
{
    return respawn->program_fd >= 0 && argc > 0 && *argv[0] &&
           argv[0][strlen(argv[0]) - 1] != '/' && !environment_has(spank, "SLURM_CONTAINER") &&
           (spank_prepend_task_argv || !is_multi_prog(argc, argv));
}

/* The program is named by a descriptor, since a container hides the path. */
static bool arrange_exec(const struct respawn *respawn, spank_t spank, uint32_t slot, char **argv)
{
    static char program[32];
    char orders[48];

    snprintf(program, sizeof(program), "/proc/self/fd/%d", respawn->program_fd);
    snprintf(orders, sizeof(orders), "%d %d %u", respawn->shared_fd, respawn->program_fd, slot);
    spank_unsetenv(spank, ENV_SUPERVISOR_COMMAND);
    if (fcntl(respawn->shared_fd, F_SETFD, 0) < 0 || fcntl(respawn->program_fd, F_SETFD, 0) < 0 ||
        spank_setenv(spank, ENV_SUPERVISOR, orders, 1) != ESPANK_SUCCESS)
        return false;
    if (spank_prepend_task_argv)
        return spank_prepend_task_argv(spank, 1, (const char *[]){program}) == ESPANK_SUCCESS;
    if (spank_setenv(spank, ENV_SUPERVISOR_COMMAND, argv[0], 1) != ESPANK_SUCCESS)
        return false;
    argv[0] = program;
    return true;
}

/* A copy of slurmstepd that never execs must not keep, say, the other end of a rank's standard
 * input, which would then never end. Slurm's code still runs in the children, so the numbers stay
 * taken. */
static void mute_descriptors(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *folder = opendir("/proc/self/fd");

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fd != dirfd(folder) && fcntl(fd, F_GETFD) == FD_CLOEXEC)
            dup3(null, fd, O_CLOEXEC);
    }
    if (folder)
        closedir(folder);
    close(null);
}

static bool supervise_in_place(const struct respawn *respawn, spank_t spank, uint32_t slot)
{
    char attempt[16];

    mute_descriptors();

    int incarnation = supervisor_run(respawn->shared, slot);

    snprintf(attempt, sizeof(attempt), "%d", incarnation);
    if (incarnation > 0)
        spank_setenv(spank, "MESH_ATTEMPT", attempt, 1);
    return incarnation >= 0;
}

/* The task_init of a later plugin, such as pyxis, counts on being called once for each task. So the
 * supervisor starts with Slurm's exec, after all of them, wherever it can. */
int respawn_begin_task(const struct respawn *respawn, spank_t spank, uint32_t slot)
{
    char **argv = NULL;
    int argc = 0;

    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (can_exec(respawn, spank, argc, argv) ? arrange_exec(respawn, spank, slot, argv)
                                             : supervise_in_place(respawn, spank, slot))
        return 0;
    slurm_error("mesh: cannot start a rank's supervisor: %m");
    return -1;
}
