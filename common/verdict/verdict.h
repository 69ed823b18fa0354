/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/status/rankset.h"
#include "common/text/text.h"

/* A verdict is a JSON object, since it is sent, stored and shown as it is:
 *   kind        "failure", "hang" or "node-loss"
 *   culprit     a rank set; empty where the evidence names nobody
 *   nodes       the culprit's nodes, with commas between
 *   cause       a phrase: "killed by SIGSEGV"
 *   tag         the cause in a word that holds none of the rank's output: "SIGSEGV", "exit 1"
 *   exit_code   what srun returns if the mesh is aborted for it
 *   confidence  "sure", "likely" or "unsure"
 *   victims     a rank set
 *   stderr      the culprit's last lines, made harmless; with no culprit, the first victim's
 *   after       seconds from the start of the attempt
 *   headline    the first line for people: "rank 5 on n2 failed first, after 1h12m: exit 1"
 *   error       optional: the line of stderr that states the culprit's error
 *   symptom     optional: what the first victim died of: "connection closed"
 *   stack       optional: frames, innermost first, shown under the headline in place of stderr
 *   notes       optional: more lines for people
 */

/* How one rank's process ended. Times are on the controller's clock. */
struct death {
    uint32_t rank;
    const char *node;
    int64_t time;
    int64_t time_error; /* `time` may be off by this much against another node's */
    int wait_status;
    bool out_of_memory;
    bool on_purpose;  /* the mesh or Slurm had signalled it */
    const char *tail; /* its last stderr, as harmless lines; or NULL */
    bool alone;       /* it is the mesh's only rank, and so nobody's victim */
    bool unheard;     /* its stderr could not be seen, so it may be a victim without showing it */
};

/* The deaths of one attempt, kept in memory that is bounded for each rank. */
struct inquest;

struct inquest *inquest_create(int64_t attempt_started);
void inquest_destroy(struct inquest *inquest);

/* Keeps what it needs of `death`. Returns whether that rank is Failed: it is if it did not exit 0
 * and was not ended on purpose, and also if it announced an abort before Slurm killed it.
 * Deaths may come in any order. Of several deaths of one rank, the first that is evidence stays. */
bool inquest_add(struct inquest *inquest, const struct death *death);

/* All ranks have ended by themselves, so none that would explain the failures is missing. */
void inquest_close(struct inquest *inquest);

/* Whether ranks have failed and all were victims, so that the culprit may still be alive. */
bool inquest_only_victims(const struct inquest *inquest);

/* A new verdict from the evidence so far, or NULL if no rank has failed or memory ran out.
 * Costs O(n log n) for n deaths. */
json_t *inquest_verdict(const struct inquest *inquest);

/* Adds the message of a Failed rank to `out`: "killed by SIGSEGV", "exit 1: ValueError: x". */
void death_describe(const struct death *death, struct text *out);

/* Adds a list of nodes to `out` as a headline has it: "n1,n2", or "12 nodes" if they are many. */
void verdict_name_nodes(struct text *out, const char *nodes);

/* The verdict for nodes that are lost. `nodes` has commas between. */
json_t *verdict_node_loss(const struct rankset *ranks, const char *nodes, const char *cause,
                          int64_t after);

/* Adds the block for people to `out`, in whole lines that start with "mesh NAME: " or "  | ".
 * It is short however many ranks failed. `stopped` is the ranks that the mesh stopped, or NULL. */
void verdict_format(const json_t *verdict, const char *name, const struct rankset *stopped,
                    struct text *out);
