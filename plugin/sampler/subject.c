/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/subject.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"

#define NOTE_FORBIDDEN                                                                             \
    "ptrace is forbidden for some ranks (by kernel.yama.ptrace_scope, a container or a debugger)," \
    " so /proc stands in for their stacks"
#define NOTE_PY_SPY "for Python's own lines, put py-spy on the job's PATH"

/* A rank's processes at one moment. The two arrays go together. */
struct sample {
    int64_t time;
    size_t count;
    struct member *members;
    struct specimen *specimens;
};

struct subject {
    uint32_t rank;
    pid_t pid;
    struct sample last;
};

static void sample_clear(struct sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        specimen_clear(&sample->specimens[i]);
    free(sample->members);
    free(sample->specimens);
    *sample = (struct sample){0};
}

struct subject *subject_create(uint32_t rank, pid_t pid)
{
    struct subject *subject = malloc(sizeof(*subject));

    if (subject)
        *subject = (struct subject){.rank = rank, .pid = pid};
    return subject;
}

void subject_destroy(struct subject *subject)
{
    if (subject)
        sample_clear(&subject->last);
    free(subject);
}

/* Returns `count` if the process is not in the sample. */
static size_t sample_find(const struct sample *sample, pid_t pid)
{
    size_t i = 0;

    while (i < sample->count && sample->members[i].pid != pid)
        i++;
    return i;
}

static struct sample sample_take(pid_t root, const struct sample *last, const struct orders *orders)
{
    static struct member listed[FAMILY_MAX];
    size_t count = task_family(root, listed);
    struct sample sample = {
        .members = calloc(count + 1, sizeof(*sample.members)),
        .specimens = calloc(count + 1, sizeof(*sample.specimens)),
    };

    sample.count = sample.members && sample.specimens ? count : 0;
    for (size_t i = 0; i < sample.count; i++) {
        size_t known = sample_find(last, listed[i].pid);

        sample.members[i] = listed[i];
        specimen_take(&sample.specimens[i], &sample.members[i],
                      known < last->count ? &last->specimens[known] : NULL, orders);
    }
    sample.time = clock_steady();
    for (size_t i = 0; i < sample.count; i++) {
        size_t known = sample_find(last, listed[i].pid);

        member_follow(&sample.members[i], known < last->count ? &last->members[known] : NULL,
                      sample.time);
        if (sample.members[i].moved == sample.time)
            specimen_note_motion(&sample.specimens[i]);
    }
    return sample;
}

/* With that of py-spy. */
static int64_t cpu_used(void)
{
    int64_t total = 0;
    struct rusage usage;

    for (int i = 0; i < 2; i++) {
        getrusage(i ? RUSAGE_CHILDREN : RUSAGE_SELF, &usage);
        total += (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND + usage.ru_utime.tv_usec +
                 usage.ru_stime.tv_usec;
    }
    return total;
}

static void report_threads(uint32_t rank, struct specimen *specimen, bool speaks, json_t *survey)
{
    specimen_read_python(specimen);
    for (size_t i = speaks ? 1 : 0; i < specimen->count; i++) {
        json_t *stack = specimen_stack(specimen, i, &(size_t){0});
        char name[64];

        snprintf(name, sizeof(name), "%s %s", i == 0 ? "process" : "thread",
                 SANITIZED(specimen->threads[i].task.name, 32));
        sample_set_add_thread(survey, rank, name, stack);
        json_decref(stack);
    }
}

static void report_rank(uint32_t rank, const struct sighting *sighting,
                        const struct specimen *speaker, int64_t cost, json_t *survey)
{
    size_t place;
    json_t *stack = specimen_stack(speaker, 0, &place);
    const char *frame = json_string_value(json_array_get(stack, place));

    sample_set_add_rank(survey, rank, sighting, frame ? frame : "", stack, cost);
    json_decref(stack);
    if (speaker->threads[0].trace.forbidden)
        sample_set_add_note(survey, NOTE_FORBIDDEN);
    if (speaker->threads[0].trace.deferred)
        json_object_set_new(survey, "unread", json_true());
    if (speaker->lacks_py_spy)
        sample_set_add_note(survey, NOTE_PY_SPY);
}

void subject_sample(struct subject *subject, const struct orders *orders, json_t *survey)
{
    int64_t cpu = cpu_used();
    struct sample sample = sample_take(subject->pid, &subject->last, orders);

    /* A first sample has symbols to look up, and says nothing of what the next will cost. */
    int64_t cost = subject->last.count ? cpu_used() - cpu : 0;

    sample_clear(&subject->last);
    subject->last = sample;
    if (sample.count == 0) {
        sample_set_add_progress(survey);
        return;
    }

    struct sighting sighting = family_sight(sample.members, sample.count, sample.time);
    struct specimen *speaker = &sample.specimens[sighting.speaker - sample.members];

    /* A script's command may end under our eyes. */
    if (speaker->count == 0) {
        speaker = sample.specimens;
        sample_set_add_progress(survey);
    }
    if (speaker->count == 0)
        return;
    if (orders->detail >= DETAIL_STACKS)
        specimen_read_python(speaker);
    report_rank(subject->rank, &sighting, speaker, cost, survey);
    for (size_t i = 0; orders->detail == DETAIL_THREADS && i < sample.count; i++) {
        struct specimen *specimen = &sample.specimens[i];

        report_threads(subject->rank, specimen, specimen == speaker, survey);
    }
}
