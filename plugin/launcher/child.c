/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/compat.h"

#define EXIT_TIMEOUT (5 * SECOND)
#define EXIT_POLL_MS 1

static void arrange(const struct child *child)
{
    if (child->quiet) {
        int null = open("/dev/null", O_RDWR | O_CLOEXEC);

        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(null, fd);
    }
    if (child->input)
        dup2(child->input, STDIN_FILENO);
    if (child->output)
        dup2(child->output, STDOUT_FILENO);
    if (child->errors)
        dup2(child->errors, STDERR_FILENO);
    if (child->granted)
        fcntl(child->granted, F_SETFD, 0);
    if (child->passed)
        fcntl(child->passed, F_SETFD, 0);
}

/* Where srun can take them so, the signals that it handles stay blocked, and one which comes early
 * waits for it. */
_Noreturn static void become(const struct invocation *srun, const struct child *child, pid_t parent)
{
    struct error error;
    sigset_t set;

    prctl(PR_SET_PDEATHSIG, child->gentle ? SIGTERM : SIGKILL);
    if (getppid() != parent)
        _exit(1);
    if (!child->shares_group)
        setsid();
    if (COMPAT_SRUN_TAKES_BLOCKED_SIGNALS)
        sigemptyset(&set);
    else
        sigfillset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    arrange(child);
    invocation_exec(srun, &error);
    fprintf(stderr, "srun: error: %s\n", error.text);
    _exit(1);
}

pid_t child_start(struct invocation *srun, const struct child *child, struct error *error)
{
    if (!srun)
        return error_set(error, "out of memory");
    if (child->granted) {
        char number[16];

        snprintf(number, sizeof(number), "%d", child->granted);
        invocation_setenv(srun, ENV_GRANTED, number);
    }

    pid_t parent = getpid();
    pid_t pid = fork();

    if (pid == 0)
        become(srun, child, parent);
    return pid < 0 ? error_errno(error, "cannot start srun") : pid;
}

bool child_reap(pid_t pid, int *exit_code)
{
    int status = 0;

    if (waitpid(pid, &status, WNOHANG) == 0)
        return false;
    *exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return true;
}

bool child_was_granted(int granted)
{
    return poll(&(struct pollfd){.fd = granted, .events = POLLIN}, 1, 0) > 0;
}

void child_await(pid_t pid)
{
    int64_t deadline = clock_steady() + EXIT_TIMEOUT;

    while (waitpid(pid, NULL, WNOHANG) == 0 && clock_steady() < deadline)
        poll(NULL, 0, EXIT_POLL_MS);
}

void child_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    child_await(pid);
}

static bool starts_with_any(const char *text, const char *const *starts)
{
    while (*starts && strncmp(text, *starts, strlen(*starts)) != 0)
        starts++;
    return *starts;
}

/* srun and its plugins take options from variables, such as a container's image. Only those that
 * lead to the cluster stay. */
static void forget_options(struct invocation *srun)
{
    static const char *const options[] = {"SLURM_", "_SLURM_", "SRUN_", "PYXIS_", "ENROOT_", NULL};
    static const char *const kept[] = {"SLURM_CONF",
                                       "SLURM_CLUSTER_NAME=", "SLURM_JWT=", "SLURM_SACK_", NULL};

    for (char **entry = environ; *entry; entry++) {
        if (!starts_with_any(*entry, options) || starts_with_any(*entry, kept))
            continue;

        char *name = strndup(*entry, strcspn(*entry, "="));

        if (name)
            invocation_setenv(srun, name, NULL);
        free(name);
    }
}

struct invocation *child_errand(const struct launch *launch, const char *name, const char *node,
                                const char *const *command)
{
    /* Even with --overlap, Slurm refuses a step whose memory by CPU another step holds. */
    static const char *const options[] = {
        "--overlap", "--mem=0",    "--nodes=1",       "--ntasks=1",        "--distribution=block",
        "--chdir=/", "--mpi=none", "--cpu-bind=none", "--cpus-per-task=1", "--gres=none",
    };
    struct invocation *srun = invocation_bare(launch->typed, command);

    if (!srun)
        return NULL;
    forget_options(srun);
    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++)
        invocation_add(srun, "%s", options[i]);
    invocation_setenv(srun, ENV_LAUNCH, "errand");
    invocation_add(srun, "--jobid=%s", launch->job);
    invocation_add(srun, "--job-name=%s", name);
    invocation_add(srun, "--nodelist=%s", node);
    return srun;
}
