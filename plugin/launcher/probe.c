/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/probe.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "plugin/launcher/child.h"

#define TIMEOUT_LEAST (3 * SECOND)
#define RETRY_INTERVAL (500 * MILLISECOND)

/* The sruns of one probe, one after another. */
struct tries {
    pid_t srun; /* or 0 */
    struct child child;
    int64_t again;
    int64_t granted; /* when the first step was seen to be, or 0 */
};

static void start(struct tries *tries, const struct launch *launch, const char *node)
{
    struct invocation *srun =
        child_errand(launch, "mesh-probe", node, (const char *[]){"/bin/true", NULL});
    pid_t pid = child_start(srun, &tries->child, NULL);

    invocation_destroy(srun);
    tries->srun = MAX(pid, 0);
}

/* Slurm may refuse a step for a moment, so a probe that fails is sent again until the deadline. */
static void advance(struct probe *probe, struct tries *tries, const struct launch *launch)
{
    int exit_code;

    if (!tries->granted && child_was_granted(tries->child.granted)) {
        tries->granted = clock_steady();
        probe->result = MAX(probe->result, PROBE_DEAD);
    }
    if (tries->srun && child_reap(tries->srun, &exit_code)) {
        probe->result = exit_code == 0 ? PROBE_ALIVE : probe->result;
        tries->srun = 0;
        tries->again = clock_steady() + RETRY_INTERVAL;
    }
    if (probe->result != PROBE_ALIVE && !tries->srun && clock_steady() >= tries->again)
        start(tries, launch, probe->node);
}

/* Returns whether all are alive. A node's time counts from when slurmctld let it be asked. */
static bool await_answers(struct launch *launch, struct probe *probes, struct tries *tries,
                          size_t count)
{
    int64_t timeout = MAX(settings_number(&launch->settings, SETTING_LOST), TIMEOUT_LEAST);
    int64_t deadline = clock_steady() + timeout;

    while (!launch_interrupted(launch)) {
        size_t answers = 0;

        for (size_t i = 0; i < count; i++) {
            advance(&probes[i], &tries[i], launch);
            answers += probes[i].result == PROBE_ALIVE;
            if (probes[i].result == PROBE_DEAD)
                deadline = MAX(deadline, tries[i].granted + timeout);
        }
        if (answers == count || clock_steady() >= deadline)
            return answers == count;
        json_decref(launch_wait(launch, MIN(deadline, clock_steady() + RETRY_INTERVAL)));
    }
    return false;
}

static void read_words(struct probe *probe, int errors)
{
    char text[1024] = "";
    off_t from = MAX(0, lseek(errors, 0, SEEK_END) - (off_t)sizeof(text) + 1);
    ssize_t length = pread(errors, text, sizeof(text) - 1, from);

    while (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';

    const char *colon = strrchr(text, ':');

    snprintf(probe->words, sizeof(probe->words), "%s",
             colon ? SANITIZED(colon + 1 + (colon[1] == ' '), sizeof(probe->words)) : "no answer");
}

/* Returns what has become of the job, where that matters. */
static enum course probe_once(struct launch *launch, struct probe *probes, size_t count)
{
    struct tries tries[PROBES_MAX] = {0};
    int64_t since = clock_wall();

    for (size_t i = 0; i < count; i++) {
        int granted = eventfd(0, EFD_CLOEXEC);
        int errors = memfd_create("probe", MFD_CLOEXEC);

        probes[i].result = probes[i].result == PROBE_ALIVE ? PROBE_ALIVE : PROBE_REFUSED;
        tries[i].child = (struct child){.quiet = true, .granted = granted, .errors = errors};
    }

    bool all_alive = await_answers(launch, probes, tries, count);

    for (size_t i = 0; i < count; i++) {
        if (tries[i].srun)
            child_kill(tries[i].srun);
        read_words(&probes[i], tries[i].child.errors);
        close(tries[i].child.granted);
        close(tries[i].child.errors);
    }
    if (launch_interrupted(launch))
        return COURSE_OVER;
    return all_alive ? COURSE_RUNNING : launch_course(launch, since);
}

bool probe_nodes(struct launch *launch, struct probe *probes, size_t count)
{
    int64_t deadline = clock_steady() + SLURMCTLD_TIMEOUT;
    enum course course;

    do
        course = probe_once(launch, probes, count);
    while (course == COURSE_SUSPENDED || (course == COURSE_UNKNOWN && clock_steady() < deadline));
    return course == COURSE_RUNNING;
}
