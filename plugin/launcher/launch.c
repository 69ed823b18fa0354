/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/launch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "plugin/proto/variables.h"

/* srun ends a step at the second interrupt within a second. Ours is the wider window, so that we
 * never restart what srun took for the user's abort. */
#define DOUBLE_INTERRUPT (1100 * MILLISECOND)

int launch_catch_signals(struct launch *launch, struct error *error)
{
    static const int caught[] = {SIGINT,  SIGQUIT, SIGTERM, SIGHUP, SIGALRM,
                                 SIGUSR1, SIGUSR2, SIGPIPE, SIGCHLD};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < sizeof(caught) / sizeof(*caught); i++)
        sigaddset(&set, caught[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    launch->wake = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return launch->wake < 0 ? error_errno(error, "cannot catch signals") : 0;
}

static bool interrupt_ends(struct launch *launch)
{
    int64_t previous = launch->last_interrupt;

    launch->last_interrupt = clock_steady();
    return !launch->srun || (previous && launch->last_interrupt - previous < DOUBLE_INTERRUPT) ||
           invocation_value(launch->typed, "quit-on-interrupt") ||
           invocation_value(launch->typed, "disable-status") || getenv("SLURM_DISABLE_STATUS");
}

static void take_signal(struct launch *launch, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool from_terminal = info->ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);

    if (number == SIGCHLD || (pid_t)info->ssi_pid == getpid())
        return;
    if (number == SIGTERM || number == SIGHUP || number == SIGQUIT || number == SIGPIPE ||
        (number == SIGINT && interrupt_ends(launch)))
        launch->ending_signal = number;
    if (launch->srun && !(from_terminal && launch->shares_terminal))
        kill(launch->srun, number);
    if (!launch->srun && !launch->ending_signal)
        launch_say(launch, "SIG%s came while no rank ran, and is dropped",
                   number == SIGALRM ? "ALRM" : (number == SIGUSR1 ? "USR1" : "USR2"));
}

bool launch_interrupted(struct launch *launch)
{
    struct signalfd_siginfo info;

    while (read(launch->wake, &info, sizeof(info)) == sizeof(info))
        take_signal(launch, &info);
    return launch->ending_signal || launch->stopped;
}

bool launch_was_stopped(const json_t *view)
{
    const json_t *abort = json_object_get(view, "abort");

    return json_is_object(abort) && !field_is(abort, "by", "verdict") &&
           !field_is(abort, "by", "slurm");
}

json_t *launch_wait(struct launch *launch, int64_t deadline)
{
    struct pollfd wake = {.fd = launch->wake, .events = POLLIN};
    json_t *message = NULL;

    if (launch->reconnect)
        message = reconnect_receive(launch->reconnect, launch->wake, deadline);
    else
        poll(&wake, 1, clock_poll_timeout(deadline));
    launch->stopped = launch->stopped || launch_was_stopped(json_object_get(message, "mesh"));
    launch_interrupted(launch);
    return message;
}

bool launch_pause(struct launch *launch, int64_t deadline)
{
    json_t *message;

    do {
        message = launch_wait(launch, deadline);
        json_decref(message);
    } while (!launch_interrupted(launch) && (message || clock_steady() < deadline));
    return !launch_interrupted(launch);
}

enum course launch_course(const struct launch *launch, int64_t since)
{
    struct job job;

    if (job_load(&job, launch->job, NULL) < 0)
        return errno == ESRCH ? COURSE_OVER : COURSE_UNKNOWN;
    if (job.phase == JOB_IS_OVER || job.phase == JOB_IS_PENDING ||
        job.identity.restarts != launch->requeues)
        return COURSE_OVER;
    /* Slurm gives whole seconds. */
    return job.phase == JOB_IS_SUSPENDED || job.suspended + SECOND > since ? COURSE_SUSPENDED
                                                                           : COURSE_RUNNING;
}

void launch_say(const struct launch *launch, const char *format, ...)
{
    char line[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    fprintf(stderr, "mesh%s%s: %s\n", *launch->name ? " " : "", launch->name, line);
}

int launch_refuse(const struct launch *launch, const struct error *error)
{
    static const char *const names[] = {"srun", "sbatch", "salloc"};

    if (launch->ending_signal)
        return 128 + launch->ending_signal;
    if (!launch->stopped)
        fprintf(stderr, "%s: error: %s\n", names[launch->tool], error->text);
    return 1;
}

void launch_unset(struct launch *launch, enum setting setting)
{
    struct text encoded = {0};

    settings_unset(&launch->settings, setting);
    settings_encode(&launch->settings, &encoded);
    if (launch->tool == TOOL_SRUN)
        setenv(ENV_SETTINGS, text_string(&encoded), 1);
    text_clear(&encoded);
}

bool launch_has_bundles(const struct launch *launch)
{
    return settings_text(&launch->settings, SETTING_BUNDLES) ||
           settings_text(&launch->settings, SETTING_LEASE);
}

uint32_t launch_job_id(const struct launch *launch)
{
    return (uint32_t)strtoul(launch->job, NULL, 10);
}
