/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/verdict/verdict.h"

/* A verdict as text for people. */

/* How many ranges of a set of ranks a line shows, and the size of a quoted line of stderr. */
#define RANGES_SHOWN 6
#define QUOTE_SIZE 400

/* Adds the block that srun prints to `out`, in whole lines that start with "mesh NAME: " or "  | ".
 * It is short however many ranks failed. `stopped` is the ranks that the mesh stopped, or NULL. */
void verdict_format(const struct verdict *verdict, const char *name, const struct rankset *stopped,
                    struct text *out);

/* Adds "n1,n2" to `out`, or "12 nodes" if they are many. */
void verdict_format_nodes(struct text *out, const char *nodes);

/* Adds the culprit and its nodes to the headline: "rank 5 on n2". */
void verdict_start_headline(struct verdict *verdict, size_t ranges_shown);
