/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/launcher.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/wait_status.h"
#include "plugin/launcher/view.h"
#include "plugin/proto/variables.h"

/* srun aborts a step on a second SIGINT within one second. Our window is wider, so that we never
 * restart a step that srun aborted for the user. */
#define DOUBLE_SIGINT_WINDOW (1100 * MILLISECOND)

int launcher_catch_signals(struct launcher *launcher, struct error *error)
{
    static const int caught[] = {SIGINT,  SIGQUIT, SIGTERM, SIGHUP, SIGALRM,
                                 SIGUSR1, SIGUSR2, SIGPIPE, SIGCHLD};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < sizeof(caught) / sizeof(*caught); i++)
        sigaddset(&set, caught[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    launcher->signal_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return launcher->signal_fd < 0 ? error_errno(error, "cannot catch signals") : 0;
}

static bool sigint_ends_run(struct launcher *launcher)
{
    int64_t previous = launcher->last_sigint;

    launcher->last_sigint = clock_steady();
    return !launcher->srun ||
           (previous && launcher->last_sigint - previous < DOUBLE_SIGINT_WINDOW) ||
           cmdline_value(launcher->original, "quit-on-interrupt") ||
           cmdline_value_or_env(launcher->original, "disable-status", "SLURM_DISABLE_STATUS");
}

static void handle_signal(struct launcher *launcher, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool from_terminal = info->ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);

    if (number == SIGCHLD || (pid_t)info->ssi_pid == getpid())
        return;
    if (number == SIGTERM || number == SIGHUP || number == SIGQUIT || number == SIGPIPE ||
        (number == SIGINT && sigint_ends_run(launcher)))
        launcher->ending_signal = number;
    if (launcher->srun && !(from_terminal && launcher->shares_terminal))
        kill(launcher->srun, number);
    if (!launcher->srun && !launcher->ending_signal)
        launcher_print(launcher, "%s came while no rank ran, and is dropped",
                       signal_name(number).text);
}

bool launcher_interrupted(struct launcher *launcher)
{
    struct signalfd_siginfo info;

    while (read(launcher->signal_fd, &info, sizeof(info)) == sizeof(info))
        handle_signal(launcher, &info);
    return launcher->ending_signal || launcher->stopped;
}

static void handle_aborted(struct launcher *launcher, const json_t *message)
{
    struct msg_aborted aborted;
    struct view view = {0};
    struct error error;

    if (MESSAGE_UNPACK(aborted, message, &aborted, &error) < 0 ||
        view_decode(&view, aborted.mesh, &error) < 0)
        launcher_print(launcher, "%s", error.text);
    launcher->stopped |= view_was_stopped(&view);
    launcher->srun_stuck |= aborted.attempt == launcher->attempt && view_is_stuck(&view);
    view_clear(&view);
}

json_t *launcher_wait(struct launcher *launcher, int64_t deadline)
{
    struct pollfd wake = {.fd = launcher->signal_fd, .events = POLLIN};
    json_t *message = NULL;

    if (launcher->reconnect)
        message = reconnect_receive(launcher->reconnect, launcher->signal_fd, deadline);
    else
        poll(&wake, 1, clock_poll_timeout(deadline));
    if (message_is(message, &msg_aborted))
        handle_aborted(launcher, message);
    launcher_interrupted(launcher);
    return message;
}

bool launcher_sleep(struct launcher *launcher, int64_t deadline)
{
    json_t *message;

    do {
        message = launcher_wait(launcher, deadline);
        json_decref(message);
    } while (!launcher_interrupted(launcher) && (message || clock_steady() < deadline));
    return !launcher_interrupted(launcher);
}

enum run_state launcher_run_state(const struct launcher *launcher, int64_t since)
{
    struct job job;

    if (job_load(&job, launcher->job, NULL) < 0)
        return errno == ESRCH ? RUN_OVER : RUN_UNKNOWN;
    if (job.phase == JOB_IS_OVER || job.phase == JOB_IS_PENDING ||
        job.identity.restarts != launcher->requeues)
        return RUN_OVER;
    /* Slurm gives whole seconds. */
    return job.phase == JOB_IS_SUSPENDED || job.suspended + SECOND > since ? RUN_SUSPENDED
                                                                           : RUN_RUNNING;
}

void launcher_print(const struct launcher *launcher, const char *format, ...)
{
    char line[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    fprintf(stderr, "mesh%s%s: %s\n", *launcher->name ? " " : "", launcher->name, line);
}

int launcher_fail(const struct launcher *launcher, const struct error *error)
{
    static const char *const names[] = {"srun", "sbatch", "salloc"};

    if (launcher->ending_signal)
        return EXIT_SIGNALED(launcher->ending_signal);
    if (!launcher->stopped)
        fprintf(stderr, "%s: error: %s\n", names[launcher->tool], error->text);
    return 1;
}

void launcher_unset(struct launcher *launcher, enum setting setting)
{
    struct text encoded = {0};

    settings_unset(&launcher->settings, setting);
    settings_encode(&launcher->settings, &encoded);
    if (launcher->tool == TOOL_SRUN)
        setenv(ENV_SETTINGS, text_string(&encoded), 1);
    text_clear(&encoded);
}

bool launcher_has_bundles(const struct launcher *launcher)
{
    return settings_text(&launcher->settings, SETTING_BUNDLES) ||
           settings_text(&launcher->settings, SETTING_LEASE);
}

int64_t launcher_spares(const struct launcher *launcher)
{
    return settings_number(&launcher->settings, SETTING_SPARES);
}

uint32_t launcher_job_id(const struct launcher *launcher)
{
    return (uint32_t)strtoul(launcher->job, NULL, 10);
}
