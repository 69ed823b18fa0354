/* SPDX-License-Identifier: MIT */
#include "common/verdict/patterns.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "common/wire/collective.h"

#define CLOSED "connection closed"
#define TIMED_OUT "timed out waiting"
#define UNREACHABLE "could not connect"

/* Where a line holds several phrases, the earliest here decides. */
static const struct pattern patterns[] = {
    /* Slurm, shells, and runtimes on their way out */
    {MEANS_NOTHING, "slurmstepd", NULL},
    {MEANS_NOTHING, "error: *** STEP ", NULL}, /* in 26.05 slurmstepd does not say its name */
    {MEANS_NOTHING, "error: *** JOB ", NULL},
    {MEANS_NOTHING, "srun: ", NULL},
    {MEANS_NOTHING, "Exception raised from ", NULL},
    {MEANS_NOTHING, "Fatal Python error: Aborted", NULL},
    {MEANS_NOTHING, "Fatal Python error: Segmentation fault", NULL},
    {MEANS_NOTHING, "terminate called without an active exception", NULL},
    {MEANS_NOTHING, "PMIX ERROR", NULL},
    /* What run-times print when they are told to stop */
    {MEANS_NOTHING, "KeyboardInterrupt", NULL},
    {MEANS_NOTHING, "SystemExit", NULL},
    {MEANS_NOTHING, "SignalException", NULL},
    {MEANS_NOTHING, "SIGTERMException", NULL},
    {MEANS_NOTHING, "is killed by signal: Terminated", NULL},

    /* libsmesh */
    {MEANS_VICTIM, COLLECTIVE_BROKEN, "could not meet"},
    /* gloo */
    {MEANS_VICTIM, "] Timed out waiting", TIMED_OUT},
    {MEANS_VICTIM, "] Read error", CLOSED},
    {MEANS_VICTIM, "] Socket closed", CLOSED},
    {MEANS_VICTIM, "Socket unexpectedly closed", CLOSED},
    {MEANS_VICTIM, "Application timeout caused pair closure", TIMED_OUT},
    {MEANS_VICTIM, "connectFullMesh failed", UNREACHABLE},
    {MEANS_VICTIM, "monitoredBarrier", TIMED_OUT},
    /* NCCL and RCCL */
    {MEANS_VICTIM, "collective operation timeout", TIMED_OUT},
    {MEANS_VICTIM, "collective timeout", TIMED_OUT},
    {MEANS_VICTIM, "NCCL operations have failed or timed out", TIMED_OUT},
    {MEANS_VICTIM, "ncclRemoteError", CLOSED},
    {MEANS_VICTIM, "remote process exit", CLOSED},
    {MEANS_VICTIM, "NCCL communicator was aborted", CLOSED},
    {MEANS_VICTIM, "Connection closed by remote peer", CLOSED},
    /* c10d and its TCPStore */
    {MEANS_VICTIM, "failed to recv, got 0 bytes", CLOSED},
    {MEANS_VICTIM, "TCPStore server has shut down", CLOSED},
    {MEANS_VICTIM, "Socket Timeout", TIMED_OUT},
    {MEANS_VICTIM, "wait timeout after", TIMED_OUT},
    {MEANS_VICTIM, "seconds waiting for clients", TIMED_OUT},
    {MEANS_VICTIM, "Timed out initializing process group", TIMED_OUT},
    {MEANS_VICTIM, "client socket has timed out", UNREACHABLE},
    {MEANS_VICTIM, "client socket has failed to connect", UNREACHABLE},
    /* UCX */
    {MEANS_VICTIM, "Connection reset by remote peer", CLOSED},
    {MEANS_VICTIM, "Endpoint timeout", TIMED_OUT},
    {MEANS_VICTIM, "Transport retry count exceeded", TIMED_OUT},
    /* MPI */
    {MEANS_VICTIM, "peer process has unexpectedly disconnected", CLOSED},
    {MEANS_VICTIM, "Communication error with rank", CLOSED},
    {MEANS_VICTIM, "MPI_ERR_PROC_FAILED", CLOSED},
    {MEANS_VICTIM, "MPI_ERR_PROC_ABORTED", CLOSED},
    /* Any socket */
    {MEANS_SOCKET_ERROR, "Connection closed by peer", CLOSED},
    {MEANS_SOCKET_ERROR, "Connection reset by peer", CLOSED},
    {MEANS_SOCKET_ERROR, "ConnectionResetError", CLOSED},
    {MEANS_SOCKET_ERROR, "BrokenPipeError", CLOSED},
    {MEANS_SOCKET_ERROR, "Broken pipe", CLOSED},

    /* MPICH, then Open MPI */
    {MEANS_ABORT, "application called MPI_Abort", ABORT_CALLED},
    {MEANS_ABORT, "Fatal error in MPI", ABORT_FORCED},
    {MEANS_ABORT, "Fatal error in PMPI", ABORT_FORCED},
    {MEANS_ABORT, "Fatal error in internal_", ABORT_FORCED},
    {MEANS_ABORT, "MPI_ABORT was invoked", ABORT_CALLED},
    {MEANS_ABORT, "*** An error occurred in MPI", ABORT_FORCED},
    {MEANS_ABORT_CODE, "with errorcode ", NULL},

    /* C, C++, Rust and Fortran */
    {MEANS_CPP_EXCEPTION, "terminate called after throwing an instance of '", NULL},
    {MEANS_CPP_EXCEPTION, "uncaught exception of type ", NULL},
    {MEANS_FATAL, ": Assertion `", NULL},
    {MEANS_FATAL, " panicked at ", NULL},
    {MEANS_FATAL, "Fortran runtime error", NULL},
    {MEANS_FATAL, "ERROR: AddressSanitizer", NULL},
    /* Python */
    {MEANS_TRACEBACK, "Traceback (most recent call last)", NULL},
    {MEANS_WRAPPED, "The above exception was the direct cause", NULL},
    {MEANS_HANDLING, "During handling of the above exception", NULL},
    {MEANS_IGNORED, "Exception ignored ", NULL},
    {MEANS_IGNORED, "Exception in thread Thread-", NULL},
    {MEANS_IGNORED, "Error in atexit", NULL},

    {MEANS_MAYBE_VICTIM, "connect", NULL},
    {MEANS_MAYBE_VICTIM, "socket", NULL},
    {MEANS_MAYBE_VICTIM, "peer", NULL},
    {MEANS_MAYBE_VICTIM, "timed out", NULL},
    {MEANS_MAYBE_VICTIM, "timeout", NULL},
    {MEANS_MAYBE_VICTIM, "gloo", NULL},
    {MEANS_MAYBE_VICTIM, "nccl", NULL},
    {MEANS_MAYBE_VICTIM, "torch.distributed.", NULL},
    {MEANS_MAYBE_VICTIM, "EOFError", NULL},

    {MEANS_LOGGED_ERROR, "error:", NULL},
    {MEANS_LOGGED_ERROR, "fatal", NULL},
    {MEANS_LOGGED_ERROR, "panic:", NULL},
};

#define PATTERN_COUNT (sizeof patterns / sizeof *patterns)
#define KEY_SIZE sizeof(uint32_t)
#define BUCKET_BITS 15
#define CHAIN_END UINT8_MAX

_Static_assert(PATTERN_COUNT < CHAIN_END, "a pattern's index must fit in a byte");

/* The patterns, chained by a hash of their first four bytes. */
static uint8_t buckets[1 << BUCKET_BITS];
static uint8_t chain[PATTERN_COUNT];

static uint32_t bucket_of(const char *bytes)
{
    const uint32_t lower_case = 0x20202020;
    const uint32_t golden_ratio = 0x9e3779b1;
    uint32_t key;

    memcpy(&key, bytes, KEY_SIZE);
    return (key | lower_case) * golden_ratio >> (32 - BUCKET_BITS);
}

static void index_patterns(void)
{
    memset(buckets, CHAIN_END, sizeof buckets);
    for (size_t i = PATTERN_COUNT; i-- > 0;) {
        uint8_t *bucket = &buckets[bucket_of(patterns[i].phrase)];

        chain[i] = *bucket;
        *bucket = (uint8_t)i;
    }
}

/* Skips to the next place where a pattern may start. Nearly all of the time is spent here. */
static size_t next_candidate(const char *line, size_t length, size_t at)
{
    while (at + KEY_SIZE + 3 <= length &&
           (buckets[bucket_of(line + at)] & buckets[bucket_of(line + at + 1)] &
            buckets[bucket_of(line + at + 2)] & buckets[bucket_of(line + at + 3)]) == CHAIN_END)
        at += 4;
    return at;
}

/* Searches for the patterns whose meaning is `least` or a later one. */
static const struct pattern *search(const char *line, size_t length, enum meaning least,
                                    const char **after)
{
    static pthread_once_t indexed = PTHREAD_ONCE_INIT;
    size_t best = PATTERN_COUNT;

    pthread_once(&indexed, index_patterns);
    for (size_t at = 0; (at = next_candidate(line, length, at)) + KEY_SIZE <= length; at++) {
        for (size_t i = buckets[bucket_of(line + at)]; i < best; i = chain[i]) {
            size_t size = strlen(patterns[i].phrase);

            if (patterns[i].meaning >= least && size <= length - at &&
                strncasecmp(line + at, patterns[i].phrase, size) == 0) {
                best = i;
                *after = line + at + size;
            }
        }
    }
    return best < PATTERN_COUNT ? &patterns[best] : NULL;
}

const struct pattern *pattern_find(const char *line, size_t length, const char **after)
{
    return search(line, length, MEANS_NOTHING, after);
}

bool pattern_has_logged_error(const char *line, size_t length)
{
    const char *after;

    return search(line, length, MEANS_LOGGED_ERROR, &after) != NULL;
}
