/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The end of a run: an acknowledgement from each party, and two clean-ups.
 *
 * Each hook runs exactly once and in this order, from inside whichever call makes it due.
 * A hook may be NULL. It may call the ending's functions, but never destroys it. */
struct ending;

struct ending_hooks {
    /* Frees what only we use. Due once the ending has begun. */
    void (*clean_local)(void *arg);
    /* Frees what others may need. Due once, besides, all have acknowledged or were given up. */
    void (*clean_final)(void *arg);
};

/* Parties are numbered from 0, and there may be none. Copies `hooks`. NULL if memory ran out. */
struct ending *ending_create(uint32_t parties, const struct ending_hooks *hooks, void *arg);

/* Runs no hook. */
void ending_destroy(struct ending *ending);

/* Our own work is over. Of several deadlines the earliest stands. */
void ending_begin(struct ending *ending, int64_t deadline);

/* May be repeated, and may come before ending_begin. An unknown party is ignored. */
void ending_acknowledge(struct ending *ending, uint32_t party);

/* From the deadline on, the missing acknowledgements are given up. */
void ending_tick(struct ending *ending, int64_t now);

/* Whether both clean-ups have run. */
bool ending_is_over(const struct ending *ending);
