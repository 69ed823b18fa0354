/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/progress.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/options/subcommand.h"
#include "common/os/clock.h"
#include "contrib/libsmesh/smesh.h"

#define TICK (100 * MILLISECOND)
#define TEXT_INTERVAL (500 * MILLISECOND)
#define LINE_INTERVAL (5 * SECOND)
#define WAKE_SIGNAL SIGURG
#define BAR "##############################"
#define BAR_WIDTH ((int)sizeof(BAR) - 1)

static atomic_bool bar_is_drawn;

/* What was last reported, and when the next reports are due. */
struct shown {
    char text[32];
    uint64_t done;
    int64_t text_time;
    int64_t line_time;
};

void progress_erase_bar(void)
{
    if (atomic_exchange(&bar_is_drawn, false))
        fputs("\r\033[K", stderr);
}

static unsigned percent_of(uint64_t done, uint64_t total)
{
    return done < total ? (unsigned)(100 * (double)done / (double)total) : 100;
}

static void show(const struct progress_monitor *monitor, struct shown *shown, bool text_is_due)
{
    const char *phase = monitor->progress->phase;
    uint64_t done = monitor->progress->done;
    unsigned percent = percent_of(done, monitor->progress->total);
    char text[sizeof(shown->text)];

    if (!phase)
        return;
    if (done != shown->done)
        smesh_beat();
    shown->done = done;
    snprintf(text, sizeof(text), "%s %u%%", phase, percent);
    if ((text_is_due || !*shown->text) && strcmp(text, shown->text) != 0) {
        smesh_progress(text);
        memcpy(shown->text, text, sizeof(text));
    }
    if (smesh_rank() == 0 && isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r%-8s[%-*.*s] %3u%%\033[K", phase, BAR_WIDTH,
                (int)percent * BAR_WIDTH / 100, BAR, percent);
        bar_is_drawn = true;
    } else if (smesh_rank() == 0 && monitor->prints && clock_steady() >= shown->line_time) {
        command_fail(EXIT_YES, "%s", text);
        shown->line_time = clock_steady() + LINE_INTERVAL;
    }
}

static void *monitor_thread(void *data)
{
    struct progress_monitor *monitor = data;
    struct shown shown = {0};

    while (!monitor->stopping) {
        int signal = sigtimedwait(&monitor->signals, NULL, &(struct timespec){0, TICK * 1000});
        bool due = clock_steady() >= shown.text_time;

        if (signal > 0 && signal != WAKE_SIGNAL)
            monitor->signal = signal;
        if (due) {
            shown.text_time = clock_steady() + TEXT_INTERVAL;
            if (smesh_size() > 1 && access(monitor->abort_marker.text, F_OK) == 0)
                monitor->peer_aborted = true;
        }
        if (monitor->signal || monitor->peer_aborted)
            monitor->progress->cancelled = true;
        else if (!monitor->stopping)
            show(monitor, &shown, due);
    }
    progress_erase_bar();
    return NULL;
}

int progress_monitor_start(struct progress_monitor *monitor, struct fault *fault)
{
    static const int fatal_signals[] = {SIGHUP, SIGINT, SIGTERM};

    sigemptyset(&monitor->signals);
    sigaddset(&monitor->signals, WAKE_SIGNAL);
    for (size_t i = 0; i < sizeof(fatal_signals) / sizeof(fatal_signals[0]); i++) {
        struct sigaction action;

        if (sigaction(fatal_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&monitor->signals, fatal_signals[i]);
    }
    pthread_sigmask(SIG_BLOCK, &monitor->signals, NULL);
    errno = pthread_create(&monitor->thread, NULL, monitor_thread, monitor);
    return errno == 0 ? 0 : fault_system(fault, "start", "a thread");
}

void progress_monitor_stop(struct progress_monitor *monitor)
{
    monitor->stopping = true;
    pthread_kill(monitor->thread, WAKE_SIGNAL);
    pthread_join(monitor->thread, NULL);
}
