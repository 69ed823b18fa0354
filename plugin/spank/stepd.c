/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/stepd.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/wire/ports.h"
#include "plugin/proto/board.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/adoption.h"
#include "plugin/spank/binding.h"
#include "plugin/spank/environment.h"
#include "plugin/spank/job_options.h"
#include "plugin/spank/nanny.h"
#include "plugin/spank/parts.h"
#include "plugin/spank/proctrack.h"
#include "plugin/spank/relaunch.h"
#include "plugin/spank/relay.h"
#include "plugin/spank/respawn.h"
#include "plugin/spank/variables.h"

/* Step ids from here on are Slurm's own: the batch script, the extern step and so on. */
#define FIRST_SPECIAL_STEP 0xfffffff0U
#define BATCH_STEP 0xfffffffbU
#define PMI_FDS_BESIDES 8
#define JOB_END_TIMEOUT_MS 4000

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

static struct {
    struct board *board; /* NULL unless the step is a mesh */
    struct settings settings;
    struct nanny *nanny;
    struct relay *relay;
    struct respawn *respawn; /* NULL unless that is the policy */
    pid_t pid;               /* of slurmstepd */
    pid_t group;             /* the tasks' process group if that is all that Slurm tracks, or 0 */
    const char *fault;       /* to be told once slurmstepd's log reaches srun */
    uint32_t exits;
} step;

static uint32_t item(spank_t spank, spank_item_t name)
{
    uint32_t value = 0;

    spank_get_item(spank, name, &value);
    return value;
}

/* Returns the board's descriptor, through which it can from now on only be read. Before Linux 5.1
 * the user can write to it too, so once the agent runs, root takes no size or index from it. */
static int map_board(uint32_t slot_count)
{
    size_t size = board_size(slot_count);
    int fd = memfd_create("slurm-mesh", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *memory = MAP_FAILED;

    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
    fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    step.board = memory;
    return fd;
}

/* Without a ticket the ranks still get their variables. */
static void fill_ticket(spank_t spank, struct ticket *ticket)
{
    const char *name = settings_text(&step.settings, SETTING_NAME);
    char encoded[4096];

    if (spank_getenv(spank, ENV_TICKET, encoded, sizeof(encoded)) != ESPANK_SUCCESS ||
        ticket_decode(ticket, encoded) < 0) {
        ticket->identity.job = item(spank, S_JOB_ID);
        ticket->step = item(spank, S_JOB_STEPID);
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
    struct part part = parts_find(spank, node ? node : "");
    struct text encoded = {0};

    board->version = BOARD_VERSION;
    board->size = part.size;
    board->node_index = part.first_node + item(spank, S_JOB_NODEID);
    board->slot_count = item(spank, S_JOB_LOCAL_TASK_COUNT);
    board->passive = environment_has(spank, ENV_PASSIVE);
    fill_ticket(spank, &board->ticket);
    snprintf(board->node, sizeof(board->node), "%s", part.node);
    for (uint32_t i = 0; i < board->slot_count; i++) {
        spank_get_item(spank, S_JOB_LOCAL_TO_GLOBAL_ID, i, &board->slots[i].rank);
        board->slots[i].rank += part.first_rank;
    }
    /* These are the launcher's business, and can be long. */
    settings_unset(&step.settings, SETTING_BUNDLES);
    settings_unset(&step.settings, SETTING_RESOURCES);
    settings_unset(&step.settings, SETTING_AVOID);
    settings_encode(&step.settings, &encoded);
    snprintf(board->settings, sizeof(board->settings), "%s", text_string(&encoded));
    text_clear(&encoded);
}

static bool read_settings(spank_t spank)
{
    enum {
        ENCODED_MAX = 8 * SETTING_TEXT_MAX
    };
    char *encoded = malloc(ENCODED_MAX);
    bool found = encoded &&
                 spank_getenv(spank, ENV_SETTINGS, encoded, ENCODED_MAX) == ESPANK_SUCCESS &&
                 settings_decode(&step.settings, encoded, NULL) == 0;

    free(encoded);
    return found;
}

static bool wants_respawn(void)
{
    return settings_policy(&step.settings, SETTING_ON_FAILURE)->respawns;
}

static void prepare(spank_t spank)
{
    int board_fd = map_board(item(spank, S_JOB_LOCAL_TASK_COUNT));

    if (board_fd < 0) {
        step.fault = "this node is short of memory or descriptors, so its ranks run untracked";
        return;
    }
    fill_board(spank, step.board);
    if (step.board->ticket.tracked)
        step.nanny = nanny_create(spank, step.board, board_fd,
                                  settings_number(&step.settings, SETTING_LOST));
    close(board_fd);
    if (step.nanny && !step.board->passive)
        step.relay = relay_start(step.board, item(spank, S_JOB_LOCAL_TASK_COUNT));
    if (wants_respawn())
        step.respawn =
            respawn_create(step.board, (uint32_t)settings_number(&step.settings, SETTING_RESTARTS));
    if (wants_respawn() && !step.respawn)
        step.fault = "this node is short of memory or descriptors, so its ranks are not respawned";
    step.pid = getpid();
}

/* Slurm is about to open the tasks' PMI sockets, whose numbers they see in PMI_FD. Those numbers
 * are held meanwhile, so that ours lie above them and the sockets get the same as without a mesh.
 */
void stepd_prepare(spank_t spank)
{
    if (item(spank, S_JOB_STEPID) >= FIRST_SPECIAL_STEP || !read_settings(spank))
        return;

    size_t count = PMI_FDS_BESIDES + 2 * (size_t)item(spank, S_JOB_LOCAL_TASK_COUNT);
    int *held = calloc(count, sizeof(*held));

    for (size_t i = 0; held && i < count; i++)
        held[i] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    prepare(spank);
    file_close_all(held, held ? count : 0);
    free(held);
}

/* By now slurmstepd is in the step's cgroups, which the agent is to inherit. */
void stepd_begin(spank_t spank)
{
    if (step.fault)
        slurm_error("mesh: %s", step.fault);
    if (!step.board)
        return;
    variables_set_for_step(spank, step.board, &step.settings);
    nanny_launch(step.nanny);
}

/* The task's place on the board, or NULL. */
static struct slot *slot_of(spank_t spank)
{
    int local = -1;

    spank_get_item(spank, S_TASK_ID, &local);
    return step.board && local >= 0 ? &step.board->slots[local] : NULL;
}

void stepd_task_forked(spank_t spank)
{
    /* Slurm calls this for each task after it has forked them all. */
    if (step.board)
        variables_end_forking(spank);
    if (!step.board || slot_of(spank) != step.board->slots)
        return;

    pid_t task = (pid_t)item(spank, S_TASK_PID);

    if (proctrack_signals_process_group())
        step.group = task;
    nanny_join(step.nanny, task);
}

static ino_t pipe_inode(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

int stepd_task_begin(spank_t spank)
{
    struct slot *slot = slot_of(spank);

    if (item(spank, S_JOB_STEPID) == BATCH_STEP)
        job_options_batch(spank);
    if (!slot)
        return 0;

    uint32_t local = (uint32_t)(slot - step.board->slots);
    bool served = step.nanny && !step.board->passive;

    relaunch_set_variables(spank);
    if (binding_apply(spank, slot->rank) < 0)
        return -1;
    variables_set_for_rank(spank, step.board, &step.settings, local, served);
    variables_hide_ours(spank);
    if (served) {
        relay_attach(step.relay, slot, local);
        prctl(PR_SET_PTRACER, getppid()); /* under Yama, lets the agent sample stacks */
    }
    slot->pid = getpid();
    slot->session = getsid(0);
    slot->pipes[0] = pipe_inode(STDOUT_FILENO);
    slot->pipes[1] = pipe_inode(STDERR_FILENO);
    slot->on_terminal = isatty(STDIN_FILENO);
    slot->started = clock_steady();
    slot->phase = SLOT_STARTED;
    nanny_ring(step.nanny);
    return step.respawn ? respawn_begin_task(step.respawn, spank, local) : 0;
}

/* The job completes when its script has ended, and its Comment cannot be written after that. So its
 * controller, if it has one, is given a moment for its last write. It answers by hanging up. */
static void end_job(spank_t spank)
{
    char cluster[64] = "";
    uid_t uid = 0;

    spank_getenv(spank, "SLURM_CLUSTER_NAME", cluster, sizeof(cluster));
    spank_get_item(spank, S_JOB_UID, &uid);

    int fd = abstract_connect(ports_local_socket(cluster, item(spank, S_JOB_ID)).text,
                              SOCK_SEQPACKET | SOCK_NONBLOCK);

    if (fd < 0) {
        job_options_unused(spank);
        return;
    }
    if (abstract_peer_is(fd, uid) && send(fd, &(char){LOCAL_SOCKET_END}, 1, MSG_NOSIGNAL) == 1)
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, JOB_END_TIMEOUT_MS);
    close(fd);
}

static void ring(void)
{
    nanny_ring(step.nanny);
}

static void post_exit(uint32_t local, int wait_status)
{
    struct slot *slot = &step.board->slots[local];

    slot->exited = clock_steady();
    slot->wait_status = wait_status;
    if (wait_status != 0)
        relay_drain(step.relay, local);
    slot->phase = SLOT_EXITED;
    ring();
}

void stepd_task_end(spank_t spank)
{
    struct slot *slot = slot_of(spank);

    if (item(spank, S_JOB_STEPID) == BATCH_STEP)
        end_job(spank);
    if (!slot)
        return;

    uint32_t local = (uint32_t)(slot - step.board->slots);
    int wait_status = (int)item(spank, S_TASK_EXIT_STATUS);

    if (step.respawn)
        adoption_take_exit(&(struct adoption){.board = step.board,
                                              .slot_count = item(spank, S_JOB_LOCAL_TASK_COUNT),
                                              .supervision = respawn_supervision(step.respawn),
                                              .stepd = step.pid,
                                              .user = item(spank, S_JOB_UID),
                                              .group = step.group,
                                              .changed = ring,
                                              .exited = post_exit},
                           local, wait_status);
    else
        post_exit(local, wait_status);
    if (++step.exits < item(spank, S_JOB_LOCAL_TASK_COUNT))
        return;
    /* Slurm kills all that is left of the step when the last task's hook returns. */
    nanny_finish(step.nanny, settings_number(&step.settings, SETTING_GRACE));
    if (step.respawn)
        respawn_finish(step.respawn, step.group);
}

void stepd_end(void)
{
    nanny_destroy(step.nanny);
    relay_destroy(step.relay);
    step.nanny = NULL;
    step.relay = NULL;
}
