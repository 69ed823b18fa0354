/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/own_job.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/text/prefix.h"
#include "common/text/text.h"
#include "plugin/launcher/restart_loop.h"
#include "plugin/launcher/srun_child.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/job.h"

static bool is_terminated(const struct text *environment)
{
    size_t length = environment->length;

    return length >= 2 && !environment->data[length - 1] && !environment->data[length - 2];
}

/* Reads srun's environment, which it sends once it has the job. Returns false if srun exits first.
 * It cancels a pending job on any signal, so every signal is forwarded to it. */
static bool read_environment(struct launcher *launcher, int socket, struct text *environment,
                             int *exit_code)
{
    struct pollfd fds[] = {{.fd = socket, .events = POLLIN},
                           {.fd = launcher->signal_fd, .events = POLLIN}};

    while (!is_terminated(environment)) {
        char bytes[4096];

        if (srun_child_reap(launcher->srun, exit_code))
            return false;
        poll(fds, 2, -1);
        launcher_interrupted(launcher);

        ssize_t count = fds[0].revents ? read(socket, bytes, sizeof(bytes)) : -1;

        if (count > 0)
            text_add_bytes(environment, bytes, (size_t)count);
        else if (fds[0].revents)
            fds[0].fd = -1;
    }
    return true;
}

/* srun sets these variables for its tasks only if it allocated the job itself. */
static void import_job_variables(struct text *environment)
{
    static const char *const prefixes[] = {"SLURM_JOB_", "SLURM_JOBID=", "SLURM_SUBMIT_",
                                           "SLURM_CLUSTER_NAME="};

    for (const char *entry = environment->data; *entry; entry += strlen(entry) + 1) {
        for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++) {
            char *copy = starts_with(entry, prefixes[i]) ? strdup(entry) : NULL;

            if (copy)
                putenv(copy);
        }
    }
}

static pid_t start_srun(struct cmdline *request, int socket, struct error *error)
{
    struct srun_child child = {.inherited_fd = socket, .term_on_death = true};

    cmdline_putenv(request, ENV_HOLD_SOCKET "=%d", socket);
    cmdline_putenv(request, ENV_LAUNCH "=allocate");
    /* Its step must take no resources from the attempts. --overlap would clash with --exclusive. */
    cmdline_putenv(request, "SLURM_OVERLAP=1");
    cmdline_remove(request, "pty");
    /* Prolog and epilog run for each attempt. Here, what a prolog left running would be killed with
     * this srun's process group. */
    cmdline_add_words(request, "--prolog=none --epilog=none");
    return srun_child_start(request, &child, error);
}

/* Returns false if there will be no job, with the exit code of `srun`, which has printed why. */
static bool wait_for_job(struct launcher *launcher, pid_t srun, int socket, int *exit_code)
{
    struct text environment = {0};

    launcher->srun = srun;
    launcher->own_job = read_environment(launcher, socket, &environment, exit_code);
    launcher->srun = 0;
    if (launcher->own_job) {
        import_job_variables(&environment);
        snprintf(launcher->job, sizeof(launcher->job), "%s", getenv("SLURM_JOB_ID"));
    }
    text_clear(&environment);
    return launcher->own_job;
}

static void end_job(const struct launcher *launcher, pid_t srun, int exit_code)
{
    bool cancelled = exit_code ? launcher->ending_signal : launcher->aborted;
    struct error error;
    int result = cancelled ? job_complete_cancelled(launcher_job_id(launcher), &error)
                           : job_complete(launcher_job_id(launcher), exit_code, &error);

    /* Kill the whole group, or srun's clean-up process would end the job again, as cancelled. */
    if (result == 0)
        kill(-srun, SIGKILL);
    else
        launcher_print(launcher, "%s", error.text);
}

int own_job_run(struct launcher *launcher, struct cmdline *request)
{
    struct error error;
    int exit_code;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(&error, "cannot start srun");
        return launcher_fail(launcher, &error);
    }

    pid_t srun = start_srun(request, ends[1], &error);

    close(ends[1]);
    if (srun < 0) {
        exit_code = launcher_fail(launcher, &error);
    } else if (wait_for_job(launcher, srun, ends[0], &exit_code)) {
        exit_code = restart_loop_run(launcher);
        end_job(launcher, srun, exit_code);
    }
    close(ends[0]);
    if (launcher->own_job)
        srun_child_wait(srun);
    return exit_code;
}
