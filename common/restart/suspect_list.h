/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* The evidence against nodes, in memory. Each entry has a weight, which halves every day. A node is
 * a suspect while its weights add up to SUSPECT_THRESHOLD or more. */

#define SUSPECT_THRESHOLD 0.5
#define SUSPECT_ENTRIES_MAX 1024

enum suspect_reason {
    SUSPECT_LOST,     /* it stopped answering, or could not start a task */
    SUSPECT_FOLLOWED, /* ranks failed on it repeatedly, and then ran well elsewhere */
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

/* Sorted by node, and then oldest first. Start from {0}; read the fields freely. */
struct suspect_list {
    struct suspect_entry *evidence;
    size_t count;
};

#define SUSPECT_TEXT_SILENT "it fell silent while it ran ranks"

/* If all of several nodes stop answering, the fault is more likely on the controller's side. */
static inline bool silence_is_evidence(size_t silent, size_t nodes)
{
    return silent < nodes || nodes == 1;
}

/* "lost", "followed" or "once". */
const char *suspect_reason_name(enum suspect_reason reason);

void suspect_list_clear(struct suspect_list *suspects);

/* Adds a copy. A full list drops its oldest entry. Returns -1 if memory ran out. */
int suspect_list_add(struct suspect_list *suspects, const struct suspect_entry *evidence);

/* Drops the entries whose weight is negligible at `now`. */
void suspect_list_fade(struct suspect_list *suspects, int64_t now);

double suspect_list_score(const struct suspect_list *suspects, const char *node, int64_t now);

/* When the node will stop being a suspect, to the minute; `now` if it is not one. */
int64_t suspect_list_ends(const struct suspect_list *suspects, const char *node, int64_t now);

/* The stored form: a line with the version, then a line for each entry. Parsing modifies `text`,
 * skips malformed lines, and refuses another version. */
void suspect_list_format(const struct suspect_list *suspects, struct text *out);
int suspect_list_parse(struct suspect_list *suspects, char *text, struct error *error);
