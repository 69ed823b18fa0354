/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/nanny.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/spawn.h"
#include "paths.h"
#include "plugin/spank/freezer.h"
#include "plugin/spank/proctrack.h"
#include "plugin/spank/proxy.h"
#include "plugin/spank/thread.h"

/* After this many deaths in a row, each within a second, agents are started only slowly. */
#define QUICK_DEATHS_MAX 10
#define SLOW_RETRY (10 * SECOND)

/* After this many in a row that never said a word, the agent cannot run here and is given up. */
#define MUTE_DEATHS_MAX (QUICK_DEATHS_MAX + 3)

#define MISSED_BEATS_MAX 4
#define BEAT_LEAST (250 * MILLISECOND)

/* What an agent gets to report the end of its step. */
#define REPORT_TIMEOUT (6 * SECOND)
#define LOOK_MS 500

#define ANSWER_TIMEOUT_MS 2000
#define EXIT_TIMEOUT_MS 1000
#define GLANCE_MS 50

struct nanny {
    struct board *board;
    struct spawn_user user;
    char path[4096]; /* the job's PATH, where the sampler looks for py-spy */
    int beat_ms;
    pthread_t thread;
    _Atomic uint32_t restarts;
    _Atomic pid_t task;      /* whose group is still to be joined, or 0 */
    pid_t agent;             /* the latest */
    int mute_deaths;         /* agents that have been started since one was last heard */
    struct freezer *freezer; /* or NULL */
    struct proxy proxy;
    int bell;           /* our end; a socket, since the agent could make an eventfd block us */
    int dismissal;      /* an eventfd that ends the thread */
    int ended;          /* and one that the thread sets when it ends */
    int launch;         /* one that lets the thread start the first agent */
    int join;           /* one that tells it of `task` */
    int answer;         /* and one that it sets in reply to that */
    _Atomic bool apart; /* the thread has a descriptor table of its own */
    uint32_t slot_count;
    int fd_count;
    int fds[]; /* the agent's */
};

enum fate {
    AGENT_UNBORN,
    AGENT_DIED,
    AGENT_STUCK,
    AGENT_FINISHED,
    AGENT_DISMISSED
};

/* slurmstepd reaps all its children, so the pid may by now be that of anyone's process. */
static bool is_child(pid_t pid)
{
    siginfo_t info;

    return pid > 0 && waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static bool is_ready(int fd, int patience_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, patience_ms)) > 0;
}

/* Returns whether the agent has to stay apart for now. */
static bool keep_with_tasks(struct nanny *nanny, bool must_run)
{
    pid_t agent = nanny->agent;

    if (!nanny->freezer || !is_child(agent))
        return false;
    if (must_run && !nanny->proxy.pid && freezer_is_frozen(nanny->freezer) &&
        proxy_start(&nanny->proxy))
        freezer_add(nanny->freezer, nanny->proxy.pid);
    return freezer_keep(nanny->freezer, agent, must_run);
}

static void answer_join(struct nanny *nanny)
{
    eventfd_read(nanny->join, &(eventfd_t){0});

    pid_t task = atomic_exchange(&nanny->task, 0);

    if (task && !proctrack_signals_process_group())
        nanny->freezer = freezer_open(task);
    else if (task && proxy_start(&nanny->proxy) && setpgid(nanny->proxy.pid, task) < 0)
        proxy_stop(&nanny->proxy);
    keep_with_tasks(nanny, false);
    eventfd_write(nanny->answer, 1);
}

enum news {
    NO_NEWS,
    READABLE,
    DISMISSED
};

/* Waits for `fd`, which may be -1. No mask keeps out the signal with which glibc has all threads
 * follow slurmstepd's changes of id. */
static enum news await_news(struct nanny *nanny, int fd, int patience_ms)
{
    for (;;) {
        struct pollfd fds[] = {{nanny->dismissal, POLLIN, 0},
                               {fd, POLLIN, 0},
                               {nanny->join, POLLIN, 0},
                               {nanny->proxy.fd, POLLIN, 0}};

        if (TEMP_FAILURE_RETRY(poll(fds, 4, patience_ms)) <= 0)
            return NO_NEWS;
        if (fds[3].revents)
            proxy_pass_on(&nanny->proxy, is_child(nanny->agent) ? nanny->agent : 0);
        if (fds[2].revents)
            answer_join(nanny);
        if (fds[0].revents || fds[1].revents)
            return fds[0].revents ? DISMISSED : READABLE;
    }
}

static bool is_stopped(pid_t child)
{
    siginfo_t info = {0};

    return child > 0 && waitid(P_PID, (id_t)child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid;
}

/* `scancel --signal=STOP` is meant for the ranks, but reaches the agent too. The SIGSTOP of a
 * suspension is meant for both, and is the one signal that a proxy cannot report. */
static void stop_or_continue(const struct nanny *nanny, bool must_run)
{
    if (must_run && is_stopped(nanny->agent))
        kill(nanny->agent, SIGCONT);
    else if (!must_run && is_stopped(nanny->proxy.pid) && is_child(nanny->agent))
        kill(nanny->agent, SIGSTOP);
}

static int look_interval_ms(struct nanny *nanny, bool must_run)
{
    if (keep_with_tasks(nanny, must_run))
        return GLANCE_MS;
    return !must_run && nanny->proxy.pid ? LOOK_MS : nanny->beat_ms;
}

/* Silence is added up and not timed, so that a slurmstepd that was frozen too blames nobody. */
static enum fate mind(struct nanny *nanny, int control)
{
    char word = AGENT_ALIVE;

    for (int silent_ms = 0; silent_ms < MISSED_BEATS_MAX * nanny->beat_ms;) {
        bool must_run = word != AGENT_PAUSED;
        int wait_ms = look_interval_ms(nanny, must_run);
        enum news news = await_news(nanny, control, wait_ms);

        if (news == NO_NEWS) {
            stop_or_continue(nanny, must_run);
            silent_ms += must_run ? wait_ms : 0;
            continue;
        }
        if (news == DISMISSED)
            return AGENT_DISMISSED;
        if (recv(control, &word, 1, 0) <= 0)
            return AGENT_DIED;
        if (word == AGENT_DONE)
            return AGENT_FINISHED;
        silent_ms = 0;
        nanny->mute_deaths = 0;
    }
    return AGENT_STUCK;
}

/* Under cgroups, Slurm sleeps for a second if it finds a process of the step still exiting. By now
 * slurmstepd has stopped reaping. */
static void await_exit(pid_t agent)
{
    int fd = process_watch(agent);

    if (fd < 0)
        return;
    if (is_ready(fd, EXIT_TIMEOUT_MS))
        waitpid(agent, NULL, WNOHANG);
    close(fd);
}

static enum fate run_agent(struct nanny *nanny)
{
    static char program[] = MESH_LIBEXECDIR "/smesh-agent";
    enum fate fate = AGENT_UNBORN;
    int pair[2];

    nanny->mute_deaths++;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fate;
    nanny->fds[AGENT_FD_CONTROL] = pair[1];

    pid_t pid = spawn_program(&(struct spawn){.path = program,
                                              .argv = (char *[]){program, NULL},
                                              .envp = (char *[]){nanny->path, NULL},
                                              .fds = nanny->fds,
                                              .fd_count = nanny->fd_count,
                                              .user = &nanny->user});

    nanny->fds[AGENT_FD_CONTROL] = -1;
    close(pair[1]);
    nanny->agent = pid;
    if (pid > 0)
        fate = mind(nanny, pair[0]);
    if (fate == AGENT_STUCK && is_child(pid))
        kill(pid, SIGKILL);
    if (fate == AGENT_FINISHED && is_child(pid))
        await_exit(pid);
    close(pair[0]);
    return fate;
}

static uint32_t count_slots(const struct nanny *nanny, enum slot_phase phase)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < nanny->slot_count; i++)
        count += nanny->board->slots[i].phase == (int)phase;
    return count;
}

/* Waits until `time`, or until the last rank has exited. And until a task has started: after a
 * failed launch no hook tells us, and Slurm kills until the step is empty, so that to go on
 * replacing the agent would drain the node. Returns false if the step ends first. */
static bool await_turn(struct nanny *nanny, int64_t time)
{
    while (count_slots(nanny, SLOT_EMPTY) == nanny->slot_count ||
           (clock_steady() < time && count_slots(nanny, SLOT_EXITED) < nanny->slot_count)) {
        if (await_news(nanny, -1, GLANCE_MS) == DISMISSED)
            return false;
    }
    return true;
}

static void keep_an_agent(struct nanny *nanny)
{
    for (int quick_deaths = 0; nanny->mute_deaths < MUTE_DEATHS_MAX;) {
        int64_t born = clock_steady();
        bool was_last = count_slots(nanny, SLOT_EXITED) == nanny->slot_count;
        enum fate fate = run_agent(nanny);

        if (fate == AGENT_FINISHED || fate == AGENT_DISMISSED)
            return;
        if (fate == AGENT_DIED)
            nanny->board->agent_killed = clock_steady();
        nanny->board->agent_restarts = ++nanny->restarts;
        quick_deaths = clock_steady() - born < SECOND ? quick_deaths + 1 : 0;

        bool slow = quick_deaths >= QUICK_DEATHS_MAX;

        if ((slow && was_last) || !await_turn(nanny, slow ? clock_steady() + SLOW_RETRY : 0))
            return;
    }
}

static bool open_sockets(struct nanny *nanny)
{
    bool opened = true;

    for (int i = AGENT_FD_REQUESTS; i < nanny->fd_count && opened; i++) {
        char name[96];

        snprintf(name, sizeof(name), "%s/%d", nanny->board->sockets, i - AGENT_FD_NOTIFY);
        nanny->fds[i] = i == AGENT_FD_REQUESTS
                            ? abstract_bind(nanny->board->sockets, SOCK_SEQPACKET | SOCK_NONBLOCK)
                            : abstract_bind(name, SOCK_DGRAM | SOCK_NONBLOCK);
        opened = nanny->fds[i] >= 0 &&
                 (i == AGENT_FD_REQUESTS ||
                  setsockopt(nanny->fds[i], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0);
    }
    return opened;
}

static void *run(void *arg)
{
    struct nanny *nanny = arg;
    struct pollfd polls[] = {{nanny->launch, POLLIN, 0}, {nanny->dismissal, POLLIN, 0}};
    const int kept[] = {nanny->launch,
                        nanny->join,
                        nanny->answer,
                        nanny->dismissal,
                        nanny->ended,
                        nanny->fds[AGENT_FD_BELL],
                        nanny->fds[AGENT_FD_BOARD]};

    nanny->apart = thread_keep_descriptors(kept, sizeof(kept) / sizeof(*kept));
    if (open_sockets(nanny) && TEMP_FAILURE_RETRY(poll(polls, 2, -1)) > 0 && polls[0].revents)
        keep_an_agent(nanny);
    proxy_stop(&nanny->proxy);
    freezer_close(nanny->freezer);
    /* Once they are closed, a rank that writes to them gets an error and does not block. */
    file_close_all(nanny->fds + AGENT_FD_REQUESTS, (size_t)(nanny->fd_count - AGENT_FD_REQUESTS));
    eventfd_write(nanny->ended, 1);
    return NULL;
}

static bool name_sockets(struct board *board)
{
    uint64_t secret = 0;
    bool drawn = getrandom(&secret, sizeof(secret), GRND_NONBLOCK) > 0;

    snprintf(board->sockets, sizeof(board->sockets), "slurm-mesh/%016" PRIx64, secret);
    return drawn;
}

static bool learn_user(struct nanny *nanny, spank_t spank)
{
    struct spawn_user *user = &nanny->user;
    gid_t *groups = NULL;
    size_t skip = (size_t)snprintf(nanny->path, sizeof(nanny->path), "PATH=");
    bool known = spank_get_item(spank, S_JOB_UID, &user->uid) == ESPANK_SUCCESS &&
                 spank_get_item(spank, S_JOB_GID, &user->gid) == ESPANK_SUCCESS &&
                 spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &user->group_count) ==
                     ESPANK_SUCCESS;

    user->groups = groups;
    spank_getenv(spank, "PATH", nanny->path + skip, (int)(sizeof(nanny->path) - skip));
    return known;
}

static void release(struct nanny *nanny)
{
    const int fds[] = {nanny->bell,
                       nanny->fds[AGENT_FD_BELL],
                       nanny->fds[AGENT_FD_BOARD],
                       nanny->launch,
                       nanny->join,
                       nanny->answer,
                       nanny->ended,
                       nanny->dismissal};

    file_close_all(fds, sizeof(fds) / sizeof(*fds));
    free(nanny);
}

struct nanny *nanny_create(spank_t spank, struct board *board, int board_fd, int64_t lost)
{
    int fd_count = board->passive ? AGENT_FD_REQUESTS : AGENT_FD_NOTIFY + (int)board->slot_count;
    struct nanny *nanny = calloc(1, sizeof(*nanny) + (size_t)fd_count * sizeof(int));
    int64_t beat = board_heartbeat(lost);
    int bell[] = {-1, -1};

    if (!nanny)
        return NULL;
    nanny->board = board;
    nanny->proxy = PROXY_NONE;
    nanny->slot_count = board->slot_count;
    nanny->beat_ms = (int)(MAX(beat, BEAT_LEAST) / MILLISECOND);
    nanny->fd_count = fd_count;
    for (int i = 0; i < fd_count; i++)
        nanny->fds[i] = -1;
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, bell);
    nanny->bell = bell[0];
    nanny->fds[AGENT_FD_BELL] = bell[1];
    nanny->fds[AGENT_FD_BOARD] = fcntl(board_fd, F_DUPFD_CLOEXEC, 0);
    nanny->dismissal = eventfd(0, EFD_CLOEXEC);
    nanny->ended = eventfd(0, EFD_CLOEXEC);
    nanny->launch = eventfd(0, EFD_CLOEXEC);
    nanny->join = eventfd(0, EFD_CLOEXEC);
    nanny->answer = eventfd(0, EFD_CLOEXEC);
    if (nanny->fds[AGENT_FD_BELL] >= 0 && nanny->fds[AGENT_FD_BOARD] >= 0 &&
        nanny->dismissal >= 0 && nanny->ended >= 0 && nanny->launch >= 0 && nanny->join >= 0 &&
        nanny->answer >= 0 && learn_user(nanny, spank) && name_sockets(board) &&
        thread_start(&nanny->thread, run, nanny))
        return nanny;
    release(nanny);
    return NULL;
}

/* The thread answers only while it is not starting an agent. A `task` of 0 asks for nothing more.
 */
void nanny_join(struct nanny *nanny, pid_t task)
{
    if (!nanny)
        return;

    struct pollfd fds[] = {{nanny->answer, POLLIN, 0}, {nanny->ended, POLLIN, 0}};

    nanny->task = task;
    eventfd_write(nanny->join, 1);
    if (TEMP_FAILURE_RETRY(poll(fds, 2, ANSWER_TIMEOUT_MS)) > 0 && fds[0].revents)
        eventfd_read(nanny->answer, &(eventfd_t){0});
}

/* With a shared table, a task that was forked meanwhile would hold the spawn's descriptors. */
void nanny_launch(struct nanny *nanny)
{
    if (!nanny)
        return;
    eventfd_write(nanny->launch, 1);
    if (!nanny->apart)
        nanny_join(nanny, 0);
}

void nanny_ring(const struct nanny *nanny)
{
    if (nanny)
        send(nanny->bell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The grace dies with the agent that was serving it. Else a user could hold on to a step that Slurm
 * is killing, until Slurm drains the node. */
void nanny_finish(struct nanny *nanny, int64_t grace)
{
    if (!nanny)
        return;

    int64_t deadline = clock_steady() + grace + REPORT_TIMEOUT;
    uint32_t restarts = nanny->restarts;

    while (clock_steady() < deadline &&
           !is_ready(nanny->ended, MIN(clock_poll_timeout(deadline), LOOK_MS))) {
        if (nanny->restarts != restarts)
            deadline = MIN(deadline, clock_steady() + REPORT_TIMEOUT);
    }
    eventfd_write(nanny->dismissal, 1);
}

void nanny_destroy(struct nanny *nanny)
{
    if (!nanny)
        return;
    eventfd_write(nanny->dismissal, 1);
    if (thread_join(nanny->thread))
        release(nanny);
}
