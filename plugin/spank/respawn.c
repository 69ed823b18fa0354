/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/respawn.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/process.h"

#define NAME "smesh-respawn"
#define RETRY_FIRST_MS 10
#define RETRY_MOST_MS 1000
#define AGENT_PATIENCE (10 * SECOND)
#define LEFTOVERS_MAX 4096

/* slurmstepd exports the configuration that it read, though the header gives only the type. */
extern slurm_conf_t slurm_conf;

struct supervisor {
    char socket[128];
    struct life life;
    pid_t stepd;
    int agent;   /* or -1 */
    int signals; /* a signalfd */
    int retry_ms;
    bool never_ran; /* Slurm could not exec the command */
};

/* This is a copy of slurmstepd that never execs. If it kept the other end of a rank's standard
 * input, say, that would never end. Slurm's code still runs in the children, so the numbers stay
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

static void tell(const struct supervisor *supervisor)
{
    if (supervisor->agent >= 0)
        send(supervisor->agent, &supervisor->life, sizeof(supervisor->life), MSG_NOSIGNAL);
}

static void hang_up(struct supervisor *supervisor)
{
    close(supervisor->agent);
    supervisor->agent = -1;
    supervisor->retry_ms = RETRY_FIRST_MS;
}

static void call_agent(struct supervisor *supervisor)
{
    supervisor->agent = abstract_connect(supervisor->socket, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (supervisor->agent >= 0 && !abstract_peer_is(supervisor->agent, getuid()))
        hang_up(supervisor);
    if (supervisor->retry_ms < RETRY_MOST_MS)
        supervisor->retry_ms *= 2;
    tell(supervisor);
}

/* proctrack/cgroup signals only slurmstepd's own children. The other kinds, and the agent, signal
 * every process of a task. */
static void pass_on(const struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
    if ((pid_t)info->ssi_pid == supervisor->stepd && !supervisor->life.ended &&
        slurm_conf.proctrack_type && strstr(slurm_conf.proctrack_type, "cgroup"))
        kill(supervisor->life.pid, (int)info->ssi_signo);
}

/* Waits for a signal, the end of a child, or the agent. Returns the agent's answer, or 0. */
static char await_news(struct supervisor *supervisor)
{
    struct signalfd_siginfo info;
    char answer = 0;

    if (supervisor->agent < 0)
        call_agent(supervisor);

    struct pollfd fds[] = {{supervisor->signals, POLLIN, 0}, {supervisor->agent, POLLIN, 0}};

    poll(fds, 2, supervisor->agent < 0 ? supervisor->retry_ms : -1);
    while (read(supervisor->signals, &info, sizeof(info)) > 0)
        pass_on(supervisor, &info);
    if (fds[1].revents && recv(supervisor->agent, &answer, 1, 0) <= 0)
        hang_up(supervisor);
    return answer;
}

/* The rank's orphans are our children too. */
static void reap(struct supervisor *supervisor)
{
    siginfo_t info = {0};

    while (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid) {
        struct process process;
        bool is_rank = info.si_pid == supervisor->life.pid && !supervisor->life.ended;

        if (is_rank) {
            supervisor->life.ended = true;
            supervisor->never_ran = info.si_code == CLD_EXITED &&
                                    process_read(info.si_pid, &process) &&
                                    strcmp(process.name, NAME) == 0;
        }
        waitpid(info.si_pid, is_rank ? &supervisor->life.wait_status : NULL, 0);
        info.si_pid = 0;
    }
}

static void kill_leftovers(void)
{
    static pid_t pids[LEFTOVERS_MAX];
    size_t count = process_tree(getpid(), pids, LEFTOVERS_MAX);

    for (size_t i = 1; i < count; i++)
        kill(pids[i], SIGKILL);
}

/* Sees one life through. Returns whether another is to follow. */
static bool attend(struct supervisor *supervisor)
{
    for (reap(supervisor); !supervisor->life.ended; reap(supervisor))
        await_news(supervisor);
    if (supervisor->life.wait_status == 0 || supervisor->never_ran)
        return false;
    tell(supervisor);

    int64_t heard = clock_steady();
    char answer = 0;

    while (!answer && clock_steady() - heard < AGENT_PATIENCE) {
        bool connected = supervisor->agent >= 0;

        answer = await_news(supervisor);
        if (connected)
            heard = clock_steady();
    }
    return answer == RESPAWN_AGAIN;
}

/* So that Slurm reports the task's end as the rank's own. */
_Noreturn static void end_likewise(int wait_status)
{
    if (WIFSIGNALED(wait_status)) {
        sigset_t set;

        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(wait_status), SIG_DFL);
        sigemptyset(&set);
        sigaddset(&set, WTERMSIG(wait_status));
        sigprocmask(SIG_UNBLOCK, &set, NULL);
        kill(getpid(), WTERMSIG(wait_status));
    }
    _exit(WEXITSTATUS(wait_status));
}

/* The child tells the agent itself, so that the news comes before anything that the rank sends. */
static void be_born(struct supervisor *supervisor, spank_t spank)
{
    char attempt[16];

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, supervisor->stepd);
    supervisor->life.pid = getpid();
    tell(supervisor);
    snprintf(attempt, sizeof(attempt), "%u", supervisor->life.incarnation);
    if (supervisor->life.incarnation > 0)
        spank_setenv(spank, "MESH_ATTEMPT", attempt, 1);
}

int respawn_supervise(spank_t spank, const struct board *board, uint32_t slot)
{
    struct supervisor supervisor = {
        .life.slot = slot, .stepd = getppid(), .agent = -1, .retry_ms = RETRY_FIRST_MS};
    sigset_t set;
    sigset_t before;

    snprintf(supervisor.socket, sizeof(supervisor.socket), "%s" RESPAWN_SOCKET, board->sockets);
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, &before);
    prctl(PR_SET_NAME, NAME);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    mute_descriptors();
    supervisor.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    while (supervisor.signals >= 0 && (supervisor.life.pid = fork()) > 0) {
        if (!attend(&supervisor))
            end_likewise(supervisor.life.wait_status);
        kill_leftovers();
        supervisor.life = (struct life){slot, supervisor.life.incarnation + 1, 0, false, 0};
    }
    if (supervisor.signals < 0 || supervisor.life.pid < 0) {
        slurm_error("mesh: cannot start rank %u: %m", board->slots[slot].rank);
        return -1;
    }
    be_born(&supervisor, spank);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return 0;
}
