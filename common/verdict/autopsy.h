/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/text/units.h"
#include "common/verdict/last_words.h"
#include "common/verdict/verdict.h"

/* The part that a rank may have played, judged by its own death alone. */
enum part {
    PART_ABORTED, /* it announced an abort */
    PART_FAILED,  /* by itself */
    PART_KILLED,  /* by SIGKILL or SIGTERM from outside, as also happens to all after an abort */
    PART_RAISED,  /* it was stopped on purpose, but had raised an exception */
    PART_VICTIM,
    PART_NONE,
};

#define CAUSE_SIZE (ERROR_LINE_SIZE + 64)

/* What one death shows. */
struct autopsy {
    enum part part;
    bool crashed;  /* by a signal or for lack of memory, which no peer's death brings about */
    bool doubtful; /* another rank may be behind it */
    int exit_code;
    struct word tag;
    char manner[56];             /* "exit 1"; it holds none of the rank's output */
    char error[ERROR_LINE_SIZE]; /* "ValueError: x", or empty */
    const char *symptom;         /* of a victim: "connection closed" */
};

void autopsy_perform(const struct death *death, struct autopsy *autopsy);

/* Writes the manner, and the error or symptom: "exit 1: ValueError: x". Returns `cause`. */
char *autopsy_cause(const struct autopsy *autopsy, char cause[CAUSE_SIZE]);

/* Equal for deaths whose causes differ at most by the numbers in the error. */
uint64_t autopsy_likeness(const struct autopsy *autopsy);
