/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/monitor.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "contrib/libsmesh/smesh.h"
#include "contrib/reshard/bar.h"

#define TICK (100 * MILLISECOND)
#define NEWS_INTERVAL (500 * MILLISECOND)
#define LINE_INTERVAL (5 * SECOND)
#define WAKE_SIGNAL SIGURG

/* What was last reported, and when the next reports are due. */
struct shown {
    char news[32];
    uint64_t done;
    int64_t news_time;
    int64_t line_time;
};

static unsigned percent_of(uint64_t done, uint64_t total)
{
    return done < total ? (unsigned)(100 * (double)done / (double)total) : 100;
}

static void show(const struct monitor *monitor, struct shown *shown, bool has_news)
{
    const struct job *job = monitor->job;
    const char *phase = job->meter.phase;
    uint64_t done = job->meter.done;
    unsigned percent = percent_of(done, job->meter.total);
    char news[sizeof(shown->news)];

    if (!phase)
        return;
    if (done != shown->done)
        smesh_beat();
    shown->done = done;
    snprintf(news, sizeof(news), "%s %u%%", phase, percent);
    if ((has_news || !*shown->news) && strcmp(news, shown->news) != 0) {
        smesh_progress(news);
        memcpy(shown->news, news, sizeof(news));
    }
    if (job->rank == 0 && isatty(STDERR_FILENO)) {
        bar_draw(phase, percent);
    } else if (job->rank == 0 && monitor->prints && clock_steady() >= shown->line_time) {
        call_fail(EXIT_YES, "%s", news);
        shown->line_time = clock_steady() + LINE_INTERVAL;
    }
}

static void *watch(void *data)
{
    struct monitor *monitor = data;
    struct job *job = monitor->job;
    struct shown shown = {0};

    while (!monitor->ending) {
        int signal = sigtimedwait(&monitor->signals, NULL, &(struct timespec){0, TICK * 1000});
        bool due = clock_steady() >= shown.news_time;

        if (signal > 0 && signal != WAKE_SIGNAL)
            monitor->signal = signal;
        if (due) {
            shown.news_time = clock_steady() + NEWS_INTERVAL;
            if (job->size > 1 && access(work_path(&job->work, MONITOR_ABORT_MARK).text, F_OK) == 0)
                monitor->told = true;
        }
        if (monitor->signal || monitor->told)
            job->meter.halted = true;
        else if (!monitor->ending)
            show(monitor, &shown, due);
    }
    bar_erase();
    return NULL;
}

int monitor_start(struct monitor *monitor, struct job *job, bool prints, struct fault *fault)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};

    *monitor = (struct monitor){.job = job, .prints = prints};
    sigemptyset(&monitor->signals);
    sigaddset(&monitor->signals, WAKE_SIGNAL);
    for (size_t i = 0; i < sizeof(endings) / sizeof(endings[0]); i++) {
        struct sigaction action;

        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&monitor->signals, endings[i]);
    }
    pthread_sigmask(SIG_BLOCK, &monitor->signals, NULL);
    errno = pthread_create(&monitor->thread, NULL, watch, monitor);
    return errno == 0 ? 0 : fault_system(fault, "start", "a thread");
}

void monitor_stop(struct monitor *monitor)
{
    monitor->ending = true;
    pthread_kill(monitor->thread, WAKE_SIGNAL);
    pthread_join(monitor->thread, NULL);
}
