/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What one sample shows of a process, and whether the process has moved since the sample before.
 * Wherever the evidence leaves a doubt, the answer is that it has. A "wait" is a call into a
 * FRAME_WAIT library, such as MPI. */

/* What a thread is doing, as far as the kernel knows. */
enum thread_state {
    THREAD_RUNNING,
    THREAD_STOPPED,    /* by a signal or a debugger */
    THREAD_SLEEP,      /* in sleep or pause */
    THREAD_POLL,       /* in poll, select or epoll */
    THREAD_FUTEX,      /* waiting for another thread */
    THREAD_WAIT_CHILD, /* in waitpid or the like */
    THREAD_BLOCKED,    /* in any other system call */
};

struct process_state {
    pid_t pid;
    pid_t parent;
    bool background; /* a shell started it with & */
    int64_t cpu;     /* of all its threads so far */

    /* The main thread. */
    enum thread_state state;
    uint64_t sleeps;   /* voluntary context switches */
    uint64_t io_bytes; /* read and written */
    bool computes;
    bool waits;
    bool at_prompt;       /* it is waiting for input from a terminal */
    bool stack_forbidden; /* the system does not allow its stack to be read */

    /* A stack that needs a ptrace stop is deferred until there has long been no progress. */
    bool stack_deferred; /* for the main thread */
    bool state_changed;  /* meanwhile it has begun to sleep or to run, or sleeps elsewhere */
    bool may_compute; /* some thread runs with its stack deferred: it computes or spins in a wait */
    int64_t stack_unchanged; /* for how long the part that `stack_hash` covers has been the same */
    int64_t max_backdate;    /* how much of that may count as time in the wait */

    /* The other threads. */
    bool communicates;      /* some thread, or the main one, is in a wait */
    bool threads_compute;   /* one that is not in a wait computes */
    uint64_t thread_wakes;  /* changes whenever one that is not in a wait wakes */
    uint64_t library_wakes; /* the same for those in a wait, which are the library's own */

    /* Evidence of progress while the main thread polls. Each is 0 if unknown. */
    uint64_t stack_hash;   /* of the call site, and the caller's registers and stack */
    uint64_t globals_hash; /* of the program's global variables */
    uint64_t shm_hash;     /* of the shared memory through which messages pass */
    uint64_t tcp_bytes;    /* sent and received */
    uint64_t python_hash;  /* of Python's lines and local variables */

    /* Set by process_state_compare. */
    int64_t main_moved; /* when the main thread was last seen to move */
    int64_t any_moved;  /* the same for any thread but the library's */
    int64_t computed;   /* when a thread last computed, or 0 */
    int64_t wait_began; /* for a wait that was found in a deferred stack; else 0 */
    bool did_io;        /* the main thread has read or written since the last sample */
    bool advanced;      /* it has entered or left a wait since the last sample */
};

/* Whether the main thread may wake or spin without progress, so that the hashes are needed. */
bool process_state_polls(const struct process_state *process);

/* Compares a sample taken at `time` with the one before, which is NULL if there is none. */
void process_state_compare(struct process_state *now, const struct process_state *before,
                           int64_t time);
