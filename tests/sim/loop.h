/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/text/units.h"

/* The simulator's core: a virtual clock, one queue of timers for all simulated processes, random
 * numbers and the trace. Everything runs on one thread, in an order that depends only on the seed.
 * Each history runs in a child process of its own, so the simulator frees little. */

/* Replaces a function in every other object file. The compiler checks the signature, and
 * tests/sim/Local.am turns each line that starts with FAKE into a --wrap option. */
#define FAKE(type, name, ...)                                                                      \
    __typeof__(name) __wrap_##name;                                                                \
    type __wrap_##name(__VA_ARGS__)
#define REAL(name) __real_##name
#define DECLARE_REAL(name) __typeof__(name) __real_##name

#define SIM_DESCRIPTORS_MAX 128

struct sim_host {
    char name[8];
    int64_t clock_offset; /* of its steady clock */
    bool frozen;          /* none of its processes runs */
    bool cut_off;         /* no packet gets in or out */
    int outages;          /* how many have begun and not ended */
    int64_t last_arrival; /* of what it has sent */
};

struct sim_process {
    char name[32];
    struct sim_host *host;
    pid_t pid;
    pid_t parent;
    bool stopped;
    bool dead;
    int wait_status;
    uint64_t ignored;   /* signal N is bit N - 1 */
    int64_t idle_since; /* 0 while it makes progress */
    struct sim_socket *fds[SIM_DESCRIPTORS_MAX];
    struct sim_socket *signals; /* its signalfd, if it blocks all signals */
    struct sim_socket *pidfd;

    void (*on_signal)(void *arg, int signal, const struct sim_process *sender);
    void (*on_exit)(void *arg);
    void *arg;
};

/* A timer fires as its owner: it waits while that process cannot run, and dies with it. */
struct sim_timer {
    struct sim_process *owner; /* NULL for the kernel, Slurm and the test itself */
    void (*fire)(void *arg);
    void *arg;
    bool is_io; /* it stands for a descriptor that is ready */

    bool armed;
    bool allocated;
    int64_t due;
    struct sim_timer *prev, *next;
};

extern int64_t sim_now;
extern struct sim_process *sim_current; /* the process that is running, or NULL */

void sim_arm(struct sim_timer *timer, int64_t delay);
void sim_disarm(struct sim_timer *timer);
void sim_after(struct sim_process *owner, int64_t delay, void (*fire)(void *arg), void *arg);

/* Call this when processes can run again. As in libevent, their ready descriptors are then served
 * before their overdue timers. */
void sim_requeue_overdue(void);

/* Fires the next timer that is due by `deadline`. If there is none, moves the clock to the deadline
 * and returns false. */
bool sim_step(int64_t deadline);

/* Lets `duration` pass. */
void sim_wait(int64_t duration);

void sim_seed(uint64_t seed);

/* From `least` to `most`, both included. */
int64_t sim_random(int64_t least, int64_t most);
bool sim_chance(int percent);

/* A delay in that range, mostly near `least`. */
int64_t sim_delay(int64_t least, int64_t most);

/* Adds a line to the trace, with the time and the current process. The line is always hashed, and
 * printed if sim_tracing is set. */
void sim_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern bool sim_tracing;
extern uint64_t sim_trace_hash;

/* Prints why the history has failed, and exits with 1. */
_Noreturn void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory. */
void *sim_alloc(size_t size);
