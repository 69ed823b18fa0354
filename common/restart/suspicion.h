/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* Each piece of evidence against a node has a weight, which halves every day. A node is a suspect
 * while its weights add up to SUSPICION_THRESHOLD or more. */

#define SUSPICION_THRESHOLD 0.5
#define SUSPICION_EVIDENCE_MAX 1024

enum charge {
    CHARGE_LOST,     /* it fell silent, or could not start a task */
    CHARGE_FOLLOWED, /* ranks failed on it again and again, and then ran well elsewhere */
    CHARGE_ONCE,     /* the same after one failure, which may have been chance */
    CHARGE_COUNT
};

struct evidence {
    char node[256];
    enum charge charge;
    int64_t time;
    uint32_t job;
    char text[200]; /* for people */
};

/* Evidence by node, and then oldest first. Start from {0}; read the fields freely. */
struct suspicion {
    struct evidence *evidence;
    size_t count;
};

#define EVIDENCE_SILENT "it fell silent while it ran ranks"

/* When several nodes all fall silent, the fault is more likely at the listener's end. */
static inline bool silence_is_evidence(size_t silent, size_t nodes)
{
    return silent < nodes || nodes == 1;
}

/* "lost", "followed" or "once". */
const char *charge_name(enum charge charge);

void suspicion_clear(struct suspicion *suspicion);

/* Keeps a copy. When there is too much, the oldest goes. Returns -1 if memory ran out. */
int suspicion_add(struct suspicion *suspicion, const struct evidence *evidence);

/* Drops the evidence that weighs next to nothing at `now`. */
void suspicion_fade(struct suspicion *suspicion, int64_t now);

double suspicion_score(const struct suspicion *suspicion, const char *node, int64_t now);

/* When the node will stop being a suspect, to the minute; `now` if it is none. */
int64_t suspicion_ends(const struct suspicion *suspicion, const char *node, int64_t now);

/* The stored form: a line with the version, then a line for each piece. Lines that make no sense
 * are passed over; another version is refused. Parsing writes into `text`. */
void suspicion_format(const struct suspicion *suspicion, struct text *out);
int suspicion_parse(struct suspicion *suspicion, char *text, struct error *error);
