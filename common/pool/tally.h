/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/placement.h"

/* A tally counts what is taken of each node, down to the single CPU and GPU. More may be booked
 * than there is, while one lease takes over from another; then nothing of it is on offer. */
struct tally;

/* A part of one CPU. CPUs and GPUs are counted from 0 within what the pool has on a node. */
struct share {
    uint32_t cpu;
    uint16_t amount;
};

/* What one bundle holds. The whole part of its cpu is CPUs that nobody else has a share of. */
struct seat {
    struct spot spot;
    struct share *shares;
    uint32_t share_count;
};

/* `total` must outlive the tally, and change only by closing nodes. NULL if memory ran out. */
struct tally *tally_create(const struct offers *total);
void tally_destroy(struct tally *tally);

/* What is not booked, with the nodes in `keep_off` (or NULL) closed. Valid until the next call. */
const struct offers *tally_offers(struct tally *tally, const bool *keep_off);

/* Chooses CPUs for a placement on those offers, and books it. Returns a seat for each bundle, or
 * NULL if memory ran out. */
struct seat *tally_seat(struct tally *tally, const struct request *request,
                        const struct spot *spots);

/* Books seats again, or gives them up. */
void tally_book(struct tally *tally, const struct request *request, const struct seat *seats);
void tally_unbook(struct tally *tally, const struct request *request, const struct seat *seats);

void seats_free(struct seat *seats, uint32_t count);
