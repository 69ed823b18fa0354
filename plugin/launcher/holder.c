/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/holder.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/text/text.h"
#include "plugin/launcher/child.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/job_status.h"

static bool is_whole(const struct text *environment)
{
    size_t length = environment->length;

    return length >= 2 && !environment->data[length - 1] && !environment->data[length - 2];
}

/* While its job is pending, srun gives up at any signal, so all are passed on. */
static bool await_environment(struct holder *holder, struct launch *launch,
                              struct text *environment, int *exit_code)
{
    struct pollfd fds[] = {{.fd = holder->socket, .events = POLLIN},
                           {.fd = launch->wake, .events = POLLIN}};

    while (!is_whole(environment)) {
        char bytes[4096];

        if (child_reap(holder->pid, exit_code))
            return false;
        poll(fds, 2, -1);
        launch_interrupted(launch);

        ssize_t count = fds[0].revents ? read(holder->socket, bytes, sizeof(bytes)) : -1;

        if (count > 0)
            text_add_bytes(environment, bytes, (size_t)count);
        else if (fds[0].revents)
            fds[0].fd = -1;
    }
    return true;
}

/* What srun tells its tasks only when it made the job itself. */
static void adopt(struct text *environment)
{
    static const char *const starts[] = {"SLURM_JOB_", "SLURM_JOBID=", "SLURM_SUBMIT_",
                                         "SLURM_CLUSTER_NAME="};

    for (const char *entry = environment->data; *entry; entry += strlen(entry) + 1) {
        for (size_t i = 0; i < sizeof(starts) / sizeof(*starts); i++) {
            char *copy = strncmp(entry, starts[i], strlen(starts[i])) ? NULL : strdup(entry);

            if (copy)
                putenv(copy);
        }
    }
}

static int start(struct holder *holder, struct invocation *request, struct error *error)
{
    int ends[2];
    char number[16];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot start srun");
    snprintf(number, sizeof(number), "%d", ends[1]);
    invocation_setenv(request, ENV_HOLDER, number);
    invocation_setenv(request, ENV_LAUNCH, "holder");
    /* So that its step takes nothing from the attempts. The flag would clash with --exclusive. */
    invocation_setenv(request, "SLURM_OVERLAP", "1");
    invocation_drop(request, "pty");
    /* They are for the attempts. Whatever a prolog left in this srun's group would die with it. */
    invocation_add(request, "--prolog=none");
    invocation_add(request, "--epilog=none");

    pid_t pid = child_start(request, &(struct child){.passed = ends[1], .gentle = true}, error);

    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    *holder = (struct holder){.pid = pid, .socket = ends[0]};
    return 0;
}

bool holder_start(struct holder *holder, struct launch *launch, struct invocation *request,
                  int *exit_code)
{
    struct text environment = {0};
    struct error error;

    if (start(holder, request, &error) < 0) {
        *exit_code = launch_refuse(launch, &error);
        return false;
    }
    launch->srun = holder->pid;

    bool held = await_environment(holder, launch, &environment, exit_code);

    launch->srun = 0;
    if (held) {
        adopt(&environment);
        snprintf(launch->job, sizeof(launch->job), "%s", getenv("SLURM_JOB_ID"));
        launch->own_job = true;
    } else {
        close(holder->socket);
        holder->pid = 0;
    }
    text_clear(&environment);
    return held;
}

void holder_strip(struct invocation *srun)
{
    static const char *const of_job[] = {"begin",     "constraint", "core-spec", "exclusive",
                                         "immediate", "time",       "x11"};

    for (size_t i = 0; i < sizeof(of_job) / sizeof(*of_job); i++)
        invocation_drop(srun, of_job[i]);
}

void holder_end(struct holder *holder, const struct launch *launch, int exit_code, bool cancelled)
{
    struct error error;

    if (!holder->pid)
        return;

    int result = cancelled ? job_complete_cancelled(launch_job_id(launch), &error)
                           : job_complete(launch_job_id(launch), exit_code, &error);

    /* The whole group, or srun's clean-up process would end the job again, as cancelled. */
    if (result == 0)
        kill(-holder->pid, SIGKILL);
    else
        launch_say(launch, "%s", error.text);
    close(holder->socket);
    child_await(holder->pid);
    holder->pid = 0;
}
