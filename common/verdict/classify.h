/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/verdict/evidence.h"
#include "common/verdict/stderr_scan.h"

/* Classifies one rank's exit by its wait status and its stderr, without regard to other ranks. */

enum exit_class {
    EXIT_ABORTED, /* it announced an abort, such as MPI_Abort */
    EXIT_FAILED,  /* by itself */
    EXIT_KILLED,  /* by SIGKILL or SIGTERM from outside, as all ranks are after an abort */
    EXIT_RAISED,  /* it was stopped on purpose, but had raised an exception */
    EXIT_VICTIM,  /* it lost a peer */
    EXIT_CLEAN,   /* it exited 0, or was stopped on purpose */
};

#define CAUSE_SIZE (ERROR_LINE_SIZE + 64)

struct exit_cause {
    enum exit_class kind;
    bool crashed;       /* by a signal or for lack of memory, which no peer's exit can cause */
    bool may_be_victim; /* another rank may have caused it */
    int exit_code;
    struct word tag;
    char summary[56];            /* "exit 1"; it holds none of the rank's output */
    char error[ERROR_LINE_SIZE]; /* "ValueError: x", or empty */
    const char *symptom;         /* of a victim: "connection closed" */
};

void exit_classify(const struct rank_exit *exit, struct exit_cause *cause);

/* Whether the rank is Failed. It is if it neither exited 0 nor was stopped on purpose, and also if
 * it announced an abort before Slurm killed it. */
static inline bool exit_is_failure(const struct exit_cause *cause)
{
    return cause->kind != EXIT_CLEAN && cause->kind != EXIT_RAISED;
}

/* Writes the summary, and the error or symptom: "exit 1: ValueError: x". Returns `text`. */
char *exit_cause_format(const struct exit_cause *cause, char text[CAUSE_SIZE]);

/* Equal for causes that differ at most by the numbers in the error. */
uint64_t exit_cause_hash(const struct exit_cause *cause);
