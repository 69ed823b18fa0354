/* SPDX-License-Identifier: GPL-2.0-or-later */
/* While a hook runs, slurmstepd reaps nobody, so a child's pid stays its own and its wait status
 * stays in /proc. waitid would not do: under contain_spank the hook is not the parent. */
#include "plugin/spank/adoption.h"

#include <poll.h>
#include <signal.h>
#include <slurm/spank.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/process.h"

#define LOOK_MS 50
#define PROC_FILE_MAX 16384
#define STAT_EXIT_CODE 52 /* its place in /proc/PID/stat, where the name is second */

/* Slurm's own SIGKILL takes a supervisor a moment before its rank, and is no news. */
#define LOOKS_BEFORE_TELLING 10

/* The pid is the user's word. Slurm's SIGKILL reaches any child of theirs, and so ends the wait. */
static bool is_users_child(const struct adoption *adoption, pid_t pid)
{
    char *status =
        pid > 0 && pid != getpid() ? process_file(pid, "status", PROC_FILE_MAX, NULL) : NULL;
    bool is = status && procfs_count(status, "PPid:") == (uint64_t)adoption->stepd &&
              procfs_count(status, "Uid:") == adoption->user;

    free(status);
    return is;
}

/* Leaves `wait_status` alone if the process has vanished. */
static bool has_ended(pid_t pid, int *wait_status)
{
    char *stat = process_file(pid, "stat", PROC_FILE_MAX, NULL);
    struct process process;
    bool ended =
        !stat || !procfs_stat(stat, &process) || (process.state == 'Z' && process.threads <= 1);
    const char *field = ended && stat ? strrchr(stat, ')') : NULL;

    for (int i = 2; field && i < STAT_EXIT_CODE; i++)
        field = strchr(field + 1, ' ');
    if (field)
        *wait_status = (int)strtol(field, NULL, 10);
    free(stat);
    return ended;
}

static void take_end(const struct adoption *adoption, uint32_t local, int wait_status)
{
    struct slot *slot = &adoption->board->slots[local];
    pid_t rank = adoption->supervision->ranks[local].pid;

    if (slot->adopted || !WIFSIGNALED(wait_status) || !is_users_child(adoption, rank)) {
        adoption->exited(local, wait_status);
        return;
    }
    slot->pid = rank;
    slot->incarnation = adoption->supervision->ranks[local].incarnation;
    slot->adopted = true;
    adoption->changed();
}

/* Slurm's SIGKILL would miss it, so it could outlive its job, and our wait would drain the node. */
static void kill_if_out_of_reach(const struct adoption *adoption, pid_t rank)
{
    pid_t group = adoption->group ? getpgid(rank) : 0;

    if (group != adoption->group)
        kill(group == rank ? -group : rank, SIGKILL);
}

/* Returns the slot of an adopted rank that still lives, or NULL. */
static const struct slot *look(const struct adoption *adoption)
{
    const struct slot *living = NULL;

    for (uint32_t i = 0; i < adoption->slot_count; i++) {
        const struct slot *slot = &adoption->board->slots[i];
        int wait_status = SIGKILL;

        while (slot->phase == SLOT_STARTED && has_ended(slot->pid, &wait_status))
            take_end(adoption, i, wait_status);
        if (slot->phase == SLOT_STARTED && slot->adopted) {
            kill_if_out_of_reach(adoption, slot->pid);
            living = slot;
        }
    }
    return living;
}

void adoption_take_exit(const struct adoption *adoption, uint32_t slot, int wait_status)
{
    const struct slot *living = &adoption->board->slots[slot];

    if (living->phase != SLOT_EXITED)
        take_end(adoption, slot, wait_status);
    if (living->phase == SLOT_EXITED)
        return;
    for (uint64_t looks = 0; (living = look(adoption)); looks++) {
        if (looks == LOOKS_BEFORE_TELLING)
            slurm_error("mesh: the supervisor of rank %u was killed. The rank runs on, but cannot "
                        "be respawned, and Slurm will report its task as killed",
                        living->rank);
        poll(NULL, 0, LOOK_MS);
    }
}
