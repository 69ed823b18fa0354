/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/options/settings.h"
#include "common/status/rankset.h"
#include "common/text/units.h"

/* The two decisions about an attempt: its verdict, which says what went wrong and who is to blame,
 * and its abort, which says why it was ended early. docs/json.md describes their JSON. */

enum verdict_kind {
    VERDICT_FAILURE,
    VERDICT_HANG,
    VERDICT_NODE_LOSS,
};

enum confidence {
    CONFIDENCE_UNSURE,
    CONFIDENCE_LIKELY,
    CONFIDENCE_SURE,
};

/* What was observed. evidence.h has the fields that go with each. */
enum evidence_kind {
    EVIDENCE_EXIT,        /* a rank's process has ended */
    EVIDENCE_STALL,       /* the stacks of some living ranks show that they hold up the others */
    EVIDENCE_DEADLINE,    /* living ranks have missed --mesh-ready or --mesh-watchdog */
    EVIDENCE_NO_PROGRESS, /* samples have shown no progress for --mesh-hang */
    EVIDENCE_NODE_LOST,
    EVIDENCE_CANCEL,    /* a signal from Slurm has ended a rank */
    EVIDENCE_INTERRUPT, /* Slurm has sent SIGINT, as for Ctrl-C */
};

/* What srun returns for a hang, as timeout(1) does. */
#define HANG_EXIT_CODE 124

/* The tags of verdicts that do not rest on an exit. */
#define TAG_STALL "stalled"
#define TAG_DEADLINE "timeout"
#define TAG_NO_PROGRESS "hang"
#define TAG_NODE_LOST "lost"

struct verdict {
    enum verdict_kind kind;
    enum confidence confidence;
    struct rankset culprit; /* empty if the evidence names nobody */
    struct rankset victims;
    struct text nodes; /* the culprit's, with commas between */
    int exit_code;     /* what srun returns if the mesh is aborted for it */
    int64_t after;     /* the time from the start of the attempt */

    struct word tag;      /* "SIGSEGV", "exit 1": it holds none of the rank's output */
    struct text cause;    /* "exit 1: ValueError: x" */
    struct text headline; /* "rank 5 on n2 failed first, after 1h12m: exit 1" */
    struct text error;    /* the line of stderr that states the culprit's error, if any */
    struct text symptom;  /* what the first victim died of, if any: "connection closed" */

    /* Arrays of lines, each of which may be NULL. */
    json_t *tail;  /* the culprit's last stderr; with no culprit, the first victim's */
    json_t *stack; /* frames, innermost first */
    json_t *notes;
};

/* A new verdict that names nobody yet, or NULL if memory ran out. */
struct verdict *verdict_create(enum verdict_kind kind, const char *tag, int exit_code,
                               int64_t after);
void verdict_destroy(struct verdict *verdict);

/* The functions from here to verdict_decode accept NULL, which stands for no verdict. */
struct verdict *verdict_copy(const struct verdict *verdict);
bool verdict_equal(const struct verdict *a, const struct verdict *b);
bool verdict_is(const struct verdict *verdict, enum verdict_kind kind);
bool verdict_has_culprit(const struct verdict *verdict);

/* Whether it rests on that kind of evidence. */
bool verdict_rests_on(const struct verdict *verdict, enum evidence_kind kind);

json_t *verdict_encode(const struct verdict *verdict);

/* A new verdict; or NULL if `json` is null, or lacks a field or has one of the wrong type. */
struct verdict *verdict_decode(const json_t *json);

/* Whether it is of another kind than `earlier`, which may be NULL, or blames only other ranks. */
bool verdict_differs(const struct verdict *verdict, const struct verdict *earlier);

/* The policy that applies to a verdict. */
const struct policy *verdict_policy(const struct verdict *verdict, const struct settings *settings);

/* The policy for a missed deadline, which is both a failure and a hang. */
const struct policy *verdict_deadline_policy(const struct settings *settings);

enum abort_source {
    ABORT_NONE,
    ABORT_BY_VERDICT, /* a policy; only this one can be followed by a restart */
    ABORT_BY_USER,
    ABORT_BY_RANK,
    ABORT_BY_POOL,
    ABORT_BY_SLURM, /* which has signalled the ranks itself */
};

#define ABORT_REASON_SIZE 256

/* {0} means that there is none. */
struct abort {
    enum abort_source by;
    char reason[ABORT_REASON_SIZE];
    int exit_code; /* for srun to return, or 0 to leave that to Slurm */

    /* If Slurm killed the step while a policy was stopping it, the time since a rank had last ended
     * by itself. By this the launcher tells scancel from a kill that a rank's exit caused. */
    int64_t killed_after;
};

const char *abort_source_name(enum abort_source by);

/* NULL if there is none. */
json_t *abort_encode(const struct abort *abort);

/* {0} if `json` is null, or lacks a field or has one of the wrong type. */
struct abort abort_decode(const json_t *json);
