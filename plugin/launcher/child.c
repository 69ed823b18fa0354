/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/slurm/version.h"
#include "plugin/spank/ticket.h"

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
    if (VERSION_SRUN_TAKES_BLOCKED_SIGNALS)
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

pid_t child_start(const struct invocation *srun, const struct child *child, struct error *error)
{
    if (!srun)
        return error_set(error, "out of memory");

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

void child_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

struct invocation *child_errand(const struct launch *launch, const char *name, const char *node,
                                const char *const *command)
{
    static const char *const unset[] = {
        ENV_SETTINGS,       "SLURM_HOSTFILE",        "SLURM_STDINMODE", "SLURM_STDOUTMODE",
        "SLURM_STDERRMODE", "SLURM_NTASKS_PER_NODE", "SLURM_LABELIO",   "SLURM_GPUS",
    };
    static const char *const options[] = {
        "--overlap",  "--nodes=1",       "--ntasks=1",        "--distribution=block",
        "--mpi=none", "--cpu-bind=none", "--cpus-per-task=1", "--chdir=/",
    };
    struct invocation *srun = invocation_bare(launch->typed, command);

    if (!srun)
        return NULL;
    for (size_t i = 0; i < sizeof(unset) / sizeof(*unset); i++)
        invocation_setenv(srun, unset[i], NULL);
    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++)
        invocation_add(srun, "%s", options[i]);
    invocation_setenv(srun, ENV_LAUNCH, "errand");
    invocation_add(srun, "--jobid=%s", launch->job);
    invocation_add(srun, "--job-name=%s", name);
    invocation_add(srun, "--nodelist=%s", node);
    return srun;
}
