/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* The protocol between libsmesh and its node's agent: each packet, in both directions, is one
 * `struct collective_packet`. A program may be linked with an older library than the agent's, so
 * any change needs a new version, and agents keep serving the earlier ones.
 *
 * Every collective computes a minimum. Collectives are numbered from 1 in each attempt. Ranks,
 * agents and the controller each remember the last one that they know to be complete, include it in
 * every message, and adopt any later one that they receive. No party can be more than one behind,
 * so the survivors of a crash can bring the others up to date, and any message can be sent twice. A
 * rank asks for the number before each collective, since it may run several programs in turn. */

#define COLLECTIVE_VERSION 1

/* The interval at which the agent sends COLLECTIVE_WAIT to a waiting rank. */
#define COLLECTIVE_HEARTBEAT_SECONDS 2

/* The start of the error message of a failed collective. Verdicts recognize a victim by it. */
#define COLLECTIVE_BROKEN "the ranks cannot all meet"

/* The error for a rank that has ended has its number between these two. Verdicts read it there. */
#define COLLECTIVE_BROKEN_BY COLLECTIVE_BROKEN ": rank "
#define COLLECTIVE_RANK_ENDED " has ended"

struct collective {
    int64_t number;
    int64_t minimum;
};

enum collective_kind {
    COLLECTIVE_ASK = 1, /* which collective was the last? */
    COLLECTIVE_OFFER,   /* `value` is for the collective after `last` */
    COLLECTIVE_ABORT,   /* `value` is the exit code, and `text` the message */
    COLLECTIVE_DONE,
    COLLECTIVE_WAIT,
    COLLECTIVE_FAILED, /* `text` says why */
};

struct collective_packet {
    uint16_t version;
    uint16_t kind;
    uint32_t rank;
    struct collective last;
    int64_t value;
    char text[480];
};

_Static_assert(sizeof(struct collective_packet) == 512,
               "programs carry copies of libsmesh that send this");
