/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* What libsmesh and its node's agent say to each other: one `struct collective_packet` a packet,
 * both ways. A program may carry an older library than the agent's, so this changes only with its
 * version, and agents go on serving the earlier ones.
 *
 * Every collective is a round that finds a minimum. Rounds are numbered from 1 in each attempt.
 * Ranks, agents and the controller each remember the last round that they know to be complete, put
 * it in every message, and adopt any later one that they hear of. Nobody can be more than a round
 * behind, so whoever survives a crash has all that the others lack, and any message can be sent
 * twice. A rank asks for the number before each round, since it may be several programs in turn. */

#define COLLECTIVE_VERSION 1

/* While a rank waits, its agent says so this often. */
#define COLLECTIVE_HEARTBEAT_SECONDS 2

/* How the sentence for a round that failed begins. Verdicts know a victim by it. */
#define COLLECTIVE_BROKEN "the ranks cannot all meet"

struct collective {
    int64_t number;
    int64_t minimum;
};

enum collective_kind {
    COLLECTIVE_ASK = 1, /* which round was the last? */
    COLLECTIVE_OFFER,   /* `value` is for the round after `last` */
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
