/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-sampler takes the stacks of a node's ranks for its agent; plugin/proto/sampler.def has the
 * protocol. It is a separate program so that the agent stays small, and so that a crash in libdw
 * costs only one round of samples. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "plugin/proto/messages.h"
#include "plugin/sampler/process_sample.h"

#define NOTE_FORBIDDEN                                                                             \
    "ptrace is forbidden for some ranks (by kernel.yama.ptrace_scope, a container or a debugger)," \
    " so /proc stands in for their stacks"
#define NOTE_PY_SPY "for Python's own lines, put py-spy on the job's PATH"

/* A rank's processes at one moment. The two arrays are parallel. */
struct rank_sample {
    pid_t pid;
    int64_t time;
    size_t count;
    struct process_state *processes;
    struct process_sample *samples;
};

/* The samples of one round. They are kept until the next, to tell what has moved since. */
struct round {
    size_t count;
    struct rank_sample *ranks;
};

static void rank_sample_clear(struct rank_sample *rank)
{
    for (size_t i = 0; i < rank->count; i++)
        process_sample_clear(&rank->samples[i]);
    free(rank->processes);
    free(rank->samples);
}

/* Returns `count` if the process is not in the sample. */
static size_t rank_sample_find(const struct rank_sample *rank, pid_t pid)
{
    size_t i = 0;

    while (i < rank->count && rank->processes[i].pid != pid)
        i++;
    return i;
}

static struct rank_sample rank_sample_take(const struct rank_sample *last,
                                           const struct sample_options *options)
{
    static struct process_state listed[RANK_PROCESSES_MAX];
    size_t count = thread_info_list_processes(last->pid, listed);
    struct rank_sample now = {
        .pid = last->pid,
        .processes = calloc(count + 1, sizeof(*now.processes)),
        .samples = calloc(count + 1, sizeof(*now.samples)),
    };

    now.count = now.processes && now.samples ? count : 0;
    for (size_t i = 0; i < now.count; i++) {
        size_t known = rank_sample_find(last, listed[i].pid);

        now.processes[i] = listed[i];
        process_sample_take(&now.samples[i], &now.processes[i],
                            known < last->count ? &last->samples[known] : NULL, options);
    }
    now.time = clock_steady();
    for (size_t i = 0; i < now.count; i++) {
        size_t known = rank_sample_find(last, listed[i].pid);

        process_state_compare(&now.processes[i],
                              known < last->count ? &last->processes[known] : NULL, now.time);
        if (now.processes[i].main_moved == now.time)
            process_sample_note_motion(&now.samples[i]);
    }
    return now;
}

/* Includes py-spy's. */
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

static void report_threads(uint32_t rank, struct process_sample *sample, bool skip_main,
                           json_t *set)
{
    process_sample_read_python(sample);
    for (size_t i = skip_main ? 1 : 0; i < sample->count; i++) {
        json_t *stack = process_sample_stack(sample, i, &(size_t){0});
        char name[64];

        snprintf(name, sizeof(name), "%s %s", i == 0 ? "process" : "thread",
                 SANITIZED(sample->threads[i].info.name, 32));
        sample_set_add_thread(set, rank, name, stack);
        json_decref(stack);
    }
}

static void report_rank(uint32_t rank, const struct rank_activity *activity,
                        const struct process_sample *representative, int64_t cost, json_t *set)
{
    size_t place;
    json_t *stack = process_sample_stack(representative, 0, &place);
    const char *frame = json_string_value(json_array_get(stack, place));

    sample_set_add_rank(set, rank, activity, frame ? frame : "", stack, cost);
    json_decref(stack);
    if (representative->threads[0].trace.forbidden)
        sample_set_add_note(set, NOTE_FORBIDDEN);
    if (representative->threads[0].trace.deferred)
        json_object_set_new(set, "unread", json_true());
    if (representative->lacks_py_spy)
        sample_set_add_note(set, NOTE_PY_SPY);
}

/* Replaces `last` by a new sample, and adds that to `set`. A rank that has ended is progress. */
static void sample_rank(uint32_t number, struct rank_sample *last,
                        const struct sample_options *options, json_t *set)
{
    int64_t cpu = cpu_used();
    struct rank_sample now = rank_sample_take(last, options);

    /* A first sample has symbols to look up, so it does not predict the cost of the next. */
    int64_t cost = last->count ? cpu_used() - cpu : 0;

    rank_sample_clear(last);
    *last = now;
    if (now.count == 0) {
        sample_set_add_progress(set);
        return;
    }

    struct rank_activity activity = rank_activity_of(now.processes, now.count, now.time);
    struct process_sample *representative = &now.samples[activity.representative - now.processes];

    /* A script's command may end during the sample. */
    if (representative->count == 0) {
        representative = now.samples;
        sample_set_add_progress(set);
    }
    if (representative->count == 0)
        return;
    if (options->detail >= DETAIL_STACKS)
        process_sample_read_python(representative);
    report_rank(number, &activity, representative, cost, set);
    for (size_t i = 0; options->detail == DETAIL_THREADS && i < now.count; i++)
        report_threads(number, &now.samples[i], &now.samples[i] == representative, set);
}

/* Moves a rank's sample out of `round`. The result is empty if there is none. */
static struct rank_sample round_remove(struct round *round, pid_t pid)
{
    for (size_t i = 0; i < round->count; i++) {
        struct rank_sample rank = round->ranks[i];

        if (rank.pid == pid) {
            round->ranks[i] = (struct rank_sample){0};
            return rank;
        }
    }
    return (struct rank_sample){.pid = pid};
}

static void round_clear(struct round *round)
{
    for (size_t i = 0; i < round->count; i++)
        rank_sample_clear(&round->ranks[i]);
    free(round->ranks);
}

/* Samples the ranks, prints the reply, and replaces `last` by the new round. */
static void serve(const struct msg_sampler_request *request, struct round *last)
{
    size_t count = json_array_size(request->ranks);
    struct round now = {count, calloc(count + 1, sizeof(*now.ranks))};
    struct sample_options options = {(enum sample_detail)request->detail, request->limit,
                                     request->gentle};
    json_t *set = sample_set_create();
    json_t *reply = MESSAGE_PACK(sampler_reply, .round = request->round);

    for (size_t i = 0; i < count; i++) {
        json_int_t number;
        pid_t pid;

        if (!now.ranks || json_unpack(json_array_get(request->ranks, i), "[Ii]", &number, &pid) < 0)
            exit(EXIT_FAILURE);
        now.ranks[i] = round_remove(last, pid);
        sample_rank((uint32_t)number, &now.ranks[i], &options, set);
    }
    json_object_update(reply, set);
    json_dumpf(reply, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(reply);
    json_decref(set);
    round_clear(last);
    *last = now;
}

int main(void)
{
    struct round last = {0};
    char *line = NULL;
    size_t room = 0;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    while (fflush(stdout) == 0 && getline(&line, &room, stdin) > 0) {
        json_t *json = json_loads(line, 0, NULL);
        struct msg_sampler_request request;

        if (MESSAGE_UNPACK(sampler_request, json, &request, NULL) < 0)
            exit(EXIT_FAILURE);
        serve(&request, &last);
        json_decref(json);
    }
    round_clear(&last);
    free(line);
    return EXIT_SUCCESS;
}
