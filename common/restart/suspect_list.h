/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* Each piece of evidence against a node has a weight, which halves every day. A node is a suspect
 * while its weights add up to SUSPECT_THRESHOLD or more. */

#define SUSPECT_THRESHOLD 0.5
#define SUSPECT_ENTRIES_MAX 1024

enum suspect_reason {
    SUSPECT_LOST,     /* it fell silent, or could not start a task */
    SUSPECT_FOLLOWED, /* ranks failed on it again and again, and then ran well elsewhere */
    SUSPECT_ONCE,     /* the same after one failure, which may have been chance */
    SUSPECT_COUNT
};

struct suspect_entry {
    char node[256];
    enum suspect_reason reason;
    int64_t time;
    uint32_t job;
    char text[200]; /* for people */
};

/* Evidence by node, and then oldest first. Start from {0}; read the fields freely. */
struct suspect_list {
    struct suspect_entry *evidence;
    size_t count;
};

#define SUSPECT_TEXT_SILENT "it fell silent while it ran ranks"

/* When several nodes all fall silent, the fault is more likely at the listener's end. */
static inline bool silence_is_evidence(size_t silent, size_t nodes)
{
    return silent < nodes || nodes == 1;
}

/* "lost", "followed" or "once". */
const char *suspect_reason_name(enum suspect_reason reason);

void suspect_list_clear(struct suspect_list *suspects);

/* Keeps a copy. When there is too much, the oldest goes. Returns -1 if memory ran out. */
int suspect_list_add(struct suspect_list *suspects, const struct suspect_entry *evidence);

/* Drops the evidence that weighs next to nothing at `now`. */
void suspect_list_fade(struct suspect_list *suspects, int64_t now);

double suspect_list_score(const struct suspect_list *suspects, const char *node, int64_t now);

/* When the node will stop being a suspect, to the minute; `now` if it is none. */
int64_t suspect_list_ends(const struct suspect_list *suspects, const char *node, int64_t now);

/* The stored form: a line with the version, then a line for each piece. Lines that make no sense
 * are passed over; another version is refused. Parsing writes into `text`. */
void suspect_list_format(const struct suspect_list *suspects, struct text *out);
int suspect_list_parse(struct suspect_list *suspects, char *text, struct error *error);
