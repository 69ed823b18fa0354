/* SPDX-License-Identifier: MIT */
#include "common/hang/rank_activity.h"

#include <sys/param.h>

#include "common/text/units.h"

/* A background process is assumed to be a monitor until it has used this much more CPU time. */
#define FOREGROUND_BONUS SECOND

static int64_t weight(const struct process_state *process)
{
    return process->cpu + (process->background ? 0 : FOREGROUND_BONUS);
}

static const struct process_state *heaviest_child(const struct process_state *processes,
                                                  size_t count, pid_t parent)
{
    const struct process_state *best = NULL;

    for (size_t i = 1; i < count; i++) {
        if (processes[i].parent == parent && (!best || weight(&processes[i]) > weight(best)))
            best = &processes[i];
    }
    return best;
}

const struct process_state *rank_activity_find_program(const struct process_state *processes,
                                                       size_t count)
{
    const struct process_state *program = processes;

    while (program->state == THREAD_WAIT_CHILD) {
        const struct process_state *child = heaviest_child(processes, count, program->pid);

        if (!child || child <= program)
            break;
        program = child;
    }
    return program;
}

const char *rank_state_name(enum rank_state state)
{
    static const char *const names[] = {"waiting", "blocked", "busy", "stopped"};

    return names[state];
}

/* How a process counts towards the activity of its rank. */
enum process_kind {
    PROCESS_AUXILIARY, /* a logger, say: only its computing counts */
    PROCESS_WRAPPER,   /* a script or a launcher: its children count instead */
    PROCESS_PROGRAM,
    PROCESS_DELEGATE, /* a program is waiting for it, so any movement counts */
};

struct tree_node {
    size_t parent;
    bool has_child;
    bool child_communicates; /* or a later descendant */
    enum process_kind kind;
};

static void build_tree(const struct process_state *processes, size_t count, struct tree_node *nodes)
{
    for (size_t i = count - 1; i > 0; i--) {
        size_t parent = i - 1;

        while (parent > 0 && processes[parent].pid != processes[i].parent)
            parent--;
        nodes[i].parent = parent;
        nodes[parent].has_child = true;
        nodes[parent].child_communicates |=
            processes[i].communicates || nodes[i].child_communicates;
    }
}

/* Whether a program sleeps in a way that its own threads or children would end. */
static bool delegates(const struct process_state *program, const struct tree_node *node)
{
    if (program->waits || program->state == THREAD_SLEEP || program->state == THREAD_STOPPED)
        return false;
    return program->state != THREAD_BLOCKED || node->has_child;
}

/* Whether a child of a wrapper is what the wrapper is there to run. */
static bool is_wrapped(const struct process_state *processes, size_t count,
                       const struct tree_node *nodes, size_t i)
{
    if (nodes[nodes[i].parent].child_communicates)
        return processes[i].communicates || nodes[i].child_communicates;
    if (!processes[i].background)
        return true;

    const struct process_state *heaviest = heaviest_child(processes, count, processes[i].parent);

    return !heaviest || heaviest->background;
}

static enum process_kind classify(const struct process_state *processes, size_t count,
                                  const struct tree_node *nodes, size_t i)
{
    const struct process_state *process = &processes[i];
    const struct tree_node *above = &nodes[nodes[i].parent];

    if (i > 0 && above->kind == PROCESS_PROGRAM)
        return delegates(&processes[nodes[i].parent], above) ? PROCESS_DELEGATE : PROCESS_AUXILIARY;
    if (i > 0 && above->kind != PROCESS_WRAPPER)
        return above->kind;
    if (i > 0 && !is_wrapped(processes, count, nodes, i))
        return PROCESS_AUXILIARY;
    if (process->waits || process->state == THREAD_STOPPED)
        return PROCESS_PROGRAM;
    if (nodes[i].child_communicates)
        return PROCESS_WRAPPER;
    if (process->state == THREAD_WAIT_CHILD && nodes[i].has_child && !process->communicates)
        return PROCESS_WRAPPER;
    return PROCESS_PROGRAM;
}

static bool only_waits(const struct process_state *process)
{
    return process->waits && !process->threads_compute && !process->may_compute &&
           process->state != THREAD_STOPPED;
}

static bool represents_better(const struct process_state *program,
                              const struct process_state *other)
{
    if (only_waits(program) != only_waits(other))
        return !only_waits(program);
    return weight(program) > weight(other);
}

static void add_program(const struct process_state *program, int64_t time,
                        struct rank_activity *activity)
{
    if (!activity->representative || represents_better(program, activity->representative))
        activity->representative = program;
    activity->advanced |=
        program->advanced || program->at_prompt || (program->did_io && program->communicates);
    if (program->wait_began &&
        (!activity->backdated_wait || time - program->wait_began < activity->backdated_wait))
        activity->backdated_wait = time - program->wait_began;
    if (only_waits(program)) {
        activity->has_waiter = true;
        activity->waited =
            MAX(activity->waited, time - MAX(program->main_moved, program->computed));
    }
}

static enum rank_state state_of(const struct process_state *representative, bool anyone_computes)
{
    if (representative->state == THREAD_STOPPED)
        return RANK_STOPPED;
    if (only_waits(representative))
        return RANK_WAITING;
    return anyone_computes || representative->state == THREAD_RUNNING ? RANK_BUSY : RANK_BLOCKED;
}

struct rank_activity rank_activity_of(const struct process_state *processes, size_t count,
                                      int64_t time)
{
    struct tree_node nodes[RANK_PROCESSES_MAX] = {0};
    struct rank_activity activity = {0};
    int64_t moved = 0;
    int64_t computed = 0;

    build_tree(processes, count, nodes);
    for (size_t i = 0; i < count; i++) {
        const struct process_state *process = &processes[i];

        nodes[i].kind = classify(processes, count, nodes, i);
        computed = MAX(computed, process->may_compute ? time : process->computed);
        if (nodes[i].kind == PROCESS_DELEGATE)
            moved = MAX(moved, process->any_moved);
        if (nodes[i].kind == PROCESS_PROGRAM) {
            moved = MAX(moved,
                        delegates(process, &nodes[i]) ? process->any_moved : process->main_moved);
            add_program(process, time, &activity);
        }
    }
    if (!activity.representative)
        return (struct rank_activity){.representative = processes, .state = RANK_BUSY};
    activity.advanced |= activity.representative->did_io;
    activity.still = time - MAX(moved, computed);
    activity.state = state_of(activity.representative, computed == time);
    activity.may_wait = activity.representative->stack_forbidden &&
                        activity.representative->state == THREAD_RUNNING;
    return activity;
}
