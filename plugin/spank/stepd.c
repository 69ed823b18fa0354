/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/stepd.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "plugin/proto/board.h"
#include "plugin/proto/controller.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/agent_monitor.h"
#include "plugin/spank/binding.h"
#include "plugin/spank/hetjob.h"
#include "plugin/spank/job_options.h"
#include "plugin/spank/launcher.h"
#include "plugin/spank/rank_env.h"
#include "plugin/spank/respawn.h"
#include "plugin/spank/stderr_relay.h"
#include "plugin/spank/step_env.h"

/* Step ids from here on are Slurm's own: the batch script, the extern step and so on. */
#define FIRST_SPECIAL_STEP 0xfffffff0U
#define BATCH_STEP 0xfffffffbU
#define PMI_FDS_BASE 8
#define ENCODED_SETTINGS_MAX (8 * (size_t)SETTING_TEXT_MAX)
#define JOB_END_TIMEOUT_MS 4000

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

static struct {
    struct board *board; /* NULL unless the step is a mesh */
    struct settings settings;
    struct agent_monitor *monitor;
    struct stderr_relay *relay;
    struct respawn *respawn; /* NULL unless the policy respawns */
    const char *error;       /* logged in user_init, when slurmstepd's log reaches srun */
    uint32_t exits;
} step;

/* Without a ticket the ranks still get their variables. */
static void fill_ticket(spank_t spank, struct ticket *ticket)
{
    const char *name = settings_text(&step.settings, SETTING_NAME);
    const char *encoded = step_env_find(spank, ENV_TICKET);

    if (!encoded || ticket_decode(ticket, encoded) < 0) {
        ticket->identity.job = step_item(spank, S_JOB_ID);
        ticket->step = step_item(spank, S_JOB_STEPID);
        if (name)
            snprintf(ticket->name, sizeof(ticket->name), "%s", name);
        else
            snprintf(ticket->name, sizeof(ticket->name), "%u", ticket->step);
    }
    if (*ticket->controller == '\0')
        spank_getenv(spank, "SLURM_SRUN_COMM_HOST", ticket->controller, sizeof(ticket->controller));
}

static void fill_board(spank_t spank, struct board *board)
{
    const char *node = getenv("SLURMD_NODENAME"); /* slurmstepd's own; the job's is not set yet */
    struct het_component component = hetjob_find_component(spank, node ? node : "");
    struct text encoded = {0};

    board->version = BOARD_VERSION;
    board->size = component.mesh_size;
    board->node_index = component.first_node + step_item(spank, S_JOB_NODEID);
    board->slot_count = step_item(spank, S_JOB_LOCAL_TASK_COUNT);
    board->passive = step_env_has(spank, ENV_PASSIVE);
    fill_ticket(spank, &board->ticket);
    snprintf(board->node, sizeof(board->node), "%s", component.node);
    for (uint32_t i = 0; i < board->slot_count; i++) {
        spank_get_item(spank, S_JOB_LOCAL_TO_GLOBAL_ID, i, &board->slots[i].rank);
        board->slots[i].rank += component.first_rank;
    }
    /* The agent does not need these, and they can be long. */
    settings_unset(&step.settings, SETTING_BUNDLES);
    settings_unset(&step.settings, SETTING_RESOURCES);
    settings_unset(&step.settings, SETTING_AVOID);
    settings_encode(&step.settings, &encoded);
    snprintf(board->settings, sizeof(board->settings), "%s", text_string(&encoded));
    text_clear(&encoded);
}

static bool read_settings(spank_t spank)
{
    const char *encoded = step_env_find(spank, ENV_SETTINGS);

    return encoded && strlen(encoded) < ENCODED_SETTINGS_MAX &&
           settings_decode(&step.settings, encoded, NULL) == 0;
}

static void wake_agent(void)
{
    agent_monitor_wake_agent(step.monitor);
}

static void post_exit(uint32_t local, int wait_status)
{
    struct slot *slot = &step.board->slots[local];

    slot->exited = clock_steady();
    slot->wait_status = wait_status;
    if (wait_status != 0)
        stderr_relay_drain(step.relay, local);
    slot->phase = SLOT_EXITED;
    wake_agent();
}

static void start_tracking(spank_t spank)
{
    uint32_t slot_count = step_item(spank, S_JOB_LOCAL_TASK_COUNT);
    int board_fd;

    step.board = file_map_memory("slurm-mesh", board_size(slot_count), &board_fd);
    if (!step.board) {
        step.error = "this node is short of memory or descriptors, so its ranks run untracked";
        return;
    }
    /* Seal the board against writes. Before Linux 5.1 that fails and the user can write, so root
     * reads no size or index from the board once the agent runs. */
    fcntl(board_fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    fill_board(spank, step.board);
    if (step.board->ticket.tracked)
        step.monitor = agent_monitor_create(spank, step.board, board_fd,
                                            settings_number(&step.settings, SETTING_LOST));
    close(board_fd);
    if (step.monitor && !step.board->passive)
        step.relay = stderr_relay_start(step.board, slot_count);
    if (!settings_policy(&step.settings, SETTING_ON_FAILURE)->respawns)
        return;
    step.respawn = respawn_create(spank, step.board,
                                  (uint32_t)settings_number(&step.settings, SETTING_RESTARTS),
                                  (struct respawn_hooks){wake_agent, post_exit});
    if (!step.respawn)
        step.error = "this node is short of memory or descriptors, so its ranks are not respawned";
}

/* Slurm is about to open the tasks' PMI sockets, whose numbers they see in PMI_FD. Reserve the low
 * numbers while we open our descriptors, so that PMI_FD is the same as without a mesh. */
void stepd_init_post_opt(spank_t spank)
{
    if (step_item(spank, S_JOB_STEPID) >= FIRST_SPECIAL_STEP || !read_settings(spank))
        return;

    size_t count = PMI_FDS_BASE + 2 * (size_t)step_item(spank, S_JOB_LOCAL_TASK_COUNT);
    int *reserved = calloc(count, sizeof(*reserved));

    for (size_t i = 0; reserved && i < count; i++)
        reserved[i] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    start_tracking(spank);
    file_close_all(reserved, reserved ? count : 0);
    free(reserved);
}

/* By now slurmstepd is in the step's cgroups, which the agent is to inherit. */
void stepd_user_init(spank_t spank)
{
    if (step.error)
        slurm_error("mesh: %s", step.error);
    if (!step.board)
        return;
    rank_env_set_for_step(spank, step.board, &step.settings);
    agent_monitor_launch(step.monitor);
}

/* The task's place on the board, or NULL. */
static struct slot *slot_of(spank_t spank)
{
    int local = -1;

    spank_get_item(spank, S_TASK_ID, &local);
    return step.board && local >= 0 ? &step.board->slots[local] : NULL;
}

void stepd_task_post_fork(spank_t spank)
{
    /* Slurm calls this for each task after it has forked them all. */
    if (step.board)
        rank_env_unset_placeholders(spank);
    if (!step.board || slot_of(spank) != step.board->slots)
        return;

    pid_t task = (pid_t)step_item(spank, S_TASK_PID);

    if (step.respawn)
        respawn_set_first_task(step.respawn, task);
    agent_monitor_follow(step.monitor, task);
}

static ino_t pipe_inode(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

int stepd_task_init(spank_t spank)
{
    struct slot *slot = slot_of(spank);

    if (step_item(spank, S_JOB_STEPID) == BATCH_STEP)
        job_options_batch(spank);
    if (!slot)
        return 0;

    uint32_t local = (uint32_t)(slot - step.board->slots);
    bool has_agent = step.monitor && !step.board->passive;

    launcher_set_variables(spank);
    if (binding_apply(spank, slot->rank) < 0)
        return -1;
    rank_env_set_for_rank(spank, step.board, &step.settings, local, has_agent);
    if (has_agent) {
        stderr_relay_attach(step.relay, slot, local);
        prctl(PR_SET_PTRACER, getppid()); /* under Yama, lets the agent sample stacks */
    }
    slot->pid = getpid();
    slot->session = getsid(0);
    slot->pipes[0] = pipe_inode(STDOUT_FILENO);
    slot->pipes[1] = pipe_inode(STDERR_FILENO);
    slot->on_terminal = isatty(STDIN_FILENO);
    slot->started = clock_steady();
    slot->phase = SLOT_STARTED;
    wake_agent();
    return step.respawn ? respawn_task_init(step.respawn, spank, local) : 0;
}

/* A job's Comment cannot be written once its script has ended. So wait briefly for the controller,
 * if there is one, to write it and disconnect. */
static void report_job_end(spank_t spank)
{
    const char *cluster = step_env_find(spank, "SLURM_CLUSTER_NAME");
    int fd =
        abstract_connect(local_socket_name(cluster ? cluster : "", step_item(spank, S_JOB_ID)).text,
                         SOCK_SEQPACKET | SOCK_NONBLOCK);

    if (fd < 0) {
        job_options_warn_unused(spank);
        return;
    }
    if (abstract_peer_is(fd, step_item(spank, S_JOB_UID)) &&
        send(fd, &(char){LOCAL_SOCKET_JOB_ENDED}, 1, MSG_NOSIGNAL) == 1)
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, JOB_END_TIMEOUT_MS);
    close(fd);
}

void stepd_task_exit(spank_t spank)
{
    struct slot *slot = slot_of(spank);

    if (step_item(spank, S_JOB_STEPID) == BATCH_STEP)
        report_job_end(spank);
    if (!slot)
        return;

    uint32_t local = (uint32_t)(slot - step.board->slots);
    int wait_status = (int)step_item(spank, S_TASK_EXIT_STATUS);

    if (step.respawn)
        respawn_task_exit(step.respawn, local, wait_status);
    else
        post_exit(local, wait_status);
    if (++step.exits < step_item(spank, S_JOB_LOCAL_TASK_COUNT))
        return;
    /* Slurm kills all that is left of the step when the last task's hook returns. */
    agent_monitor_finish(step.monitor, settings_number(&step.settings, SETTING_GRACE));
    if (step.respawn)
        respawn_finish(step.respawn);
}

void stepd_exit(void)
{
    agent_monitor_destroy(step.monitor);
    stderr_relay_destroy(step.relay);
    step.monitor = NULL;
    step.relay = NULL;
}
