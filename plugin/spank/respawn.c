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
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/os/process.h"
#include "paths.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/proctrack.h"
#include "plugin/spank/step_env.h"
#include "plugin/spank/supervisor.h"
#include "plugin/spank/thread.h"

#define REAP_INTERVAL_MS 100
#define ADOPTED_POLL_MS 50
#define PROC_STATUS_MAX 16384

/* Slurm's own SIGKILL ends a supervisor just before its rank, which needs no warning. */
#define POLLS_BEFORE_WARNING 10

/* From Slurm 23.11 on. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern spank_err_t spank_prepend_task_argv(spank_t spank, int argc, const char *argv[])
    __attribute__((weak));

struct respawn {
    struct board *board;
    uint32_t slot_count;
    struct respawn_hooks hooks;
    pid_t stepd;
    uid_t user;
    struct supervisor_shared *shared;
    int shared_fd;
    int program_fd;     /* or -1 if smesh-respawn is not installed */
    sem_t tasks_reaped; /* posted when Slurm has reaped all tasks */
    pid_t group;        /* the tasks' process group under proctrack/pgid, or 0 */
};

/* The ranks' orphans become slurmstepd's children, but slurmstepd stops reaping after its last
 * task. proctrack/pgid would treat the zombies as unkillable processes, and drain the node. This
 * thread runs until slurmstepd exits, since more orphans can appear at any time. */
_Noreturn static void *reap_orphans(void *arg)
{
    struct respawn *respawn = arg;

    thread_keep_descriptors(NULL, 0);
    TEMP_FAILURE_RETRY(sem_wait(&respawn->tasks_reaped));
    for (;;) {
        if (waitpid(-respawn->group, NULL, 0) < 0)
            poll(NULL, 0, REAP_INTERVAL_MS);
    }
}

struct respawn *respawn_create(spank_t spank, struct board *board, uint32_t restarts,
                               struct respawn_hooks hooks)
{
    static struct respawn respawn;
    pthread_t reaper;

    respawn = (struct respawn){
        .board = board, .slot_count = board->slot_count, .hooks = hooks, .stepd = getpid()};
    respawn.user = step_item(spank, S_JOB_UID);
    sem_init(&respawn.tasks_reaped, 0, 0);
    if (proctrack_signals_process_group() && !thread_start(&reaper, reap_orphans, &respawn))
        return NULL;

    size_t size = sizeof(*respawn.shared) + board->slot_count * sizeof(*respawn.shared->ranks);
    struct supervisor_shared *shared =
        file_map_memory("slurm-mesh-respawn", size, &respawn.shared_fd);

    if (!shared)
        return NULL;
    snprintf(shared->socket, sizeof(shared->socket), "%s" RESPAWN_SOCKET, board->sockets);
    shared->stepd = respawn.stepd;
    shared->signals_only_tasks = proctrack_signals_only_tasks();
    shared->signals_only_group = proctrack_signals_process_group();
    shared->restarts = restarts;
    respawn.shared = shared;
    respawn.program_fd = open(MESH_LIBEXECDIR "/" SUPERVISOR_NAME, O_PATH | O_CLOEXEC);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return &respawn;
}

void respawn_set_first_task(struct respawn *respawn, pid_t task)
{
    if (proctrack_signals_process_group())
        respawn->group = task;
}

void respawn_finish(struct respawn *respawn)
{
    sem_post(&respawn->tasks_reaped);
}

/* Under --multi-prog the second word is the text of the file, whose lines start with task ids. */
static bool is_multi_prog(int argc, char **argv)
{
    const char *text = argc > 1 ? argv[1] + strspn(argv[1], " \t\r\n") : "";

    return *text && strchr("0123456789*#", *text) && strpbrk(text, " \t");
}

/* smesh-respawn cannot be exec'ed when --bcast names a directory, since Slurm then appends to
 * argv[0]; nor under --container, since the OCI runtime passes on no descriptor. */
static bool can_exec(const struct respawn *respawn, spank_t spank, int argc, char **argv)
{
    return respawn->program_fd >= 0 && argc > 0 && *argv[0] &&
           argv[0][strlen(argv[0]) - 1] != '/' && !step_env_has(spank, "SLURM_CONTAINER") &&
           (spank_prepend_task_argv || !is_multi_prog(argc, argv));
}

/* The program is exec'ed through its descriptor, since a container hides its path. */
static bool arrange_exec(const struct respawn *respawn, spank_t spank, uint32_t slot, char **argv)
{
    static char program[32];
    char value[48];

    snprintf(program, sizeof(program), "/proc/self/fd/%d", respawn->program_fd);
    snprintf(value, sizeof(value), "%d %d %u", respawn->shared_fd, respawn->program_fd, slot);
    spank_unsetenv(spank, ENV_SUPERVISOR_COMMAND);
    if (fcntl(respawn->shared_fd, F_SETFD, 0) < 0 || fcntl(respawn->program_fd, F_SETFD, 0) < 0 ||
        spank_setenv(spank, ENV_SUPERVISOR, value, 1) != ESPANK_SUCCESS)
        return false;
    if (spank_prepend_task_argv)
        return spank_prepend_task_argv(spank, 1, (const char *[]){program}) == ESPANK_SUCCESS;
    if (spank_setenv(spank, ENV_SUPERVISOR_COMMAND, argv[0], 1) != ESPANK_SUCCESS)
        return false;
    argv[0] = program;
    return true;
}

/* A fork of slurmstepd that never execs must release its close-on-exec descriptors, or a rank's
 * stdin, for example, would never reach EOF. Slurm's code still runs in the children, so each is
 * replaced by /dev/null and not closed. */
static void release_descriptors(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *directory = opendir("/proc/self/fd");

    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fd != dirfd(directory) && fcntl(fd, F_GETFD) == FD_CLOEXEC)
            dup3(null, fd, O_CLOEXEC);
    }
    if (directory)
        closedir(directory);
    close(null);
}

static bool supervise_in_place(const struct respawn *respawn, spank_t spank, uint32_t slot)
{
    char attempt[16];

    release_descriptors();

    int incarnation = supervisor_run(respawn->shared, slot);

    snprintf(attempt, sizeof(attempt), "%d", incarnation);
    if (incarnation > 0)
        spank_setenv(spank, ENV_MESH_ATTEMPT, attempt, 1);
    return incarnation >= 0;
}

/* The task_init of a later plugin, such as pyxis, expects one call for each task. So where possible
 * the supervisor starts with Slurm's exec, after all plugins. */
int respawn_task_init(const struct respawn *respawn, spank_t spank, uint32_t slot)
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

/* The pid comes from memory that the user can write. It is safe to wait for any child of slurmstepd
 * that the user owns, since Slurm's SIGKILL ends it. */
static bool is_users_child(const struct respawn *respawn, pid_t pid)
{
    char *status =
        pid > 0 && pid != getpid() ? process_file(pid, "status", PROC_STATUS_MAX, NULL) : NULL;
    bool matches = status && procfs_count(status, "PPid:") == (uint64_t)respawn->stepd &&
                   procfs_count(status, "Uid:") == respawn->user;

    free(status);
    return matches;
}

/* slurmstepd reaps nothing while a hook runs, so a child's wait status stays in /proc. waitid would
 * fail under contain_spank, where the hook is not the parent. Leaves `wait_status` unchanged if the
 * process is gone. */
static bool has_exited(pid_t pid, int *wait_status)
{
    struct process process;

    if (!process_read(pid, &process))
        return true;
    if (process.state != 'Z' || process.threads > 1)
        return false;
    if (process.wait_status >= 0)
        *wait_status = process.wait_status;
    return true;
}

static void adopt_or_report_exit(const struct respawn *respawn, uint32_t local, int wait_status)
{
    struct slot *slot = &respawn->board->slots[local];
    pid_t rank = respawn->shared->ranks[local].pid;

    if (slot->adopted || !WIFSIGNALED(wait_status) || !is_users_child(respawn, rank)) {
        respawn->hooks.slot_exited(local, wait_status);
        return;
    }
    slot->pid = rank;
    slot->incarnation = respawn->shared->ranks[local].incarnation;
    slot->adopted = true;
    respawn->hooks.slot_changed();
}

/* Under proctrack/pgid, Slurm's SIGKILL misses a rank that has left the process group. That rank
 * could outlive its job, and waiting for it would drain the node. */
static void kill_if_outside_group(const struct respawn *respawn, pid_t rank)
{
    pid_t group = respawn->group ? getpgid(rank) : 0;

    if (group != respawn->group)
        kill(group == rank ? -group : rank, SIGKILL);
}

/* Reports new exits. Returns the slot of an adopted rank that is still running, or NULL. */
static const struct slot *poll_slots(const struct respawn *respawn)
{
    const struct slot *running = NULL;

    for (uint32_t i = 0; i < respawn->slot_count; i++) {
        const struct slot *slot = &respawn->board->slots[i];
        int wait_status = SIGKILL;

        while (slot->phase == SLOT_STARTED && has_exited(slot->pid, &wait_status))
            adopt_or_report_exit(respawn, i, wait_status);
        if (slot->phase == SLOT_STARTED && slot->adopted) {
            kill_if_outside_group(respawn, slot->pid);
            running = slot;
        }
    }
    return running;
}

void respawn_task_exit(const struct respawn *respawn, uint32_t slot, int wait_status)
{
    const struct slot *running = &respawn->board->slots[slot];

    /* An earlier call may have reported this exit already. */
    if (running->phase != SLOT_EXITED)
        adopt_or_report_exit(respawn, slot, wait_status);
    if (running->phase == SLOT_EXITED)
        return;
    for (uint64_t polls = 0; (running = poll_slots(respawn)); polls++) {
        if (polls == POLLS_BEFORE_WARNING)
            slurm_error("mesh: the supervisor of rank %u was killed. The rank runs on, but cannot "
                        "be respawned, and Slurm will report its task as killed",
                        running->rank);
        poll(NULL, 0, ADOPTED_POLL_MS);
    }
}
