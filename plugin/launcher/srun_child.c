/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/srun_child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "common/os/wait_status.h"
#include "common/text/prefix.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/compat.h"

#define EXIT_TIMEOUT (5 * SECOND)

static void set_up_descriptors(const struct srun_child *child)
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
    if (child->granted_fd)
        fcntl(child->granted_fd, F_SETFD, 0);
    if (child->inherited_fd)
        fcntl(child->inherited_fd, F_SETFD, 0);
}

/* If this release of srun allows it, the signals that it handles stay blocked, so that an early
 * signal is not lost. */
_Noreturn static void exec_srun(const struct cmdline *srun, const struct srun_child *child,
                                pid_t parent)
{
    struct error error;
    sigset_t set;

    prctl(PR_SET_PDEATHSIG, child->term_on_death ? SIGTERM : SIGKILL);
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
    set_up_descriptors(child);
    cmdline_exec(srun, &error);
    fprintf(stderr, "srun: error: %s\n", error.text);
    _exit(1);
}

pid_t srun_child_start(struct cmdline *srun, const struct srun_child *child, struct error *error)
{
    if (!srun)
        return error_set(error, "out of memory");
    if (child->granted_fd)
        cmdline_putenv(srun, ENV_GRANTED "=%d", child->granted_fd);

    pid_t parent = getpid();
    pid_t pid = fork();

    if (pid == 0)
        exec_srun(srun, child, parent);
    return pid < 0 ? error_errno(error, "cannot start srun") : pid;
}

bool srun_child_reap(pid_t pid, int *exit_code)
{
    int status = 0;

    if (waitpid(pid, &status, WNOHANG) == 0)
        return false;
    *exit_code = wait_status_code(status);
    return true;
}

bool srun_child_granted(int granted_fd)
{
    return poll(&(struct pollfd){.fd = granted_fd, .events = POLLIN}, 1, 0) > 0;
}

void srun_child_wait(pid_t pid)
{
    spawn_wait(pid, clock_steady() + EXIT_TIMEOUT, NULL);
}

void srun_child_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    srun_child_wait(pid);
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

/* srun and its plugins take options, such as a container image, from variables. Keep only the
 * variables that are needed to reach the cluster. */
static void unset_option_variables(struct cmdline *srun)
{
    static const char *const options[] = {"SLURM_", "_SLURM_", "SRUN_", "PYXIS_", "ENROOT_", NULL};
    static const char *const kept[] = {"SLURM_CONF",
                                       "SLURM_CLUSTER_NAME=", "SLURM_JWT=", "SLURM_SACK_", NULL};

    for (char **entry = environ; *entry; entry++) {
        if (starts_with_any(*entry, options) && !starts_with_any(*entry, kept))
            cmdline_unsetenv(srun, *entry);
    }
}

struct cmdline *srun_child_auxiliary(const struct launcher *launcher, const char *name,
                                     const char *node, const char *const *command)
{
    struct cmdline *srun = cmdline_create_like(launcher->original, command);

    if (!srun)
        return NULL;
    unset_option_variables(srun);
    cmdline_putenv(srun, ENV_LAUNCH "=auxiliary");
    /* Even with --overlap, Slurm refuses a step if another holds its per-CPU memory: so --mem=0. */
    cmdline_add_words(srun, "--overlap --mem=0 --nodes=1 --ntasks=1 --distribution=block --chdir=/ "
                            "--mpi=none --cpu-bind=none --cpus-per-task=1 --gres=none");
    cmdline_add(srun, "--jobid=%s", launcher->job);
    cmdline_add(srun, "--job-name=%s", name);
    cmdline_add(srun, "--nodelist=%s", node);
    return srun;
}
