/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <signal.h>

#include "tests/sim/commands.h"
#include "tests/sim/events.h"
#include "tests/sim/invariants.h"
#include "tests/sim/kernel.h"
#include "tests/sim/network.h"
#include "tests/sim/rank.h"
#include "tests/sim/session.h"
#include "tests/sim/slurm.h"

/* Scripted cases. Each is played with several seeds, which vary its small delays, and under all
 * invariants. Runs that are left at its end are cancelled.
 *
 *     CASE("under abort, srun returns the culprit's code")
 *     {
 *         struct sim_run *run = SRUN("on-failure=abort", .nodes = 2);
 *
 *         sim_crash_rank(RANK(run, 1), SIGSEGV);
 *         EXPECT_EXIT(run, 139);
 *         EXPECT_STORED(run, "{'ranks': {'Stopped': '0', 'Failed': '1'}}");
 *     }
 *
 * A pattern is JSON, with single quotes. An object matches if the keys in the pattern do. */

struct sim_case {
    struct sim_case *next;
    const char *name;
    void (*play)(void);
};

extern struct sim_case *sim_cases;

void sim_add_case(struct sim_case *added);
void sim_play_case(const struct sim_case *played);

#define CASE(name) CASE_AT(name, __LINE__)
#define CASE_AT(name, line) CASE_NUMBERED(name, line)
#define CASE_NUMBERED(text, line)                                                                  \
    static void play_##line(void);                                                                 \
    __attribute__((constructor)) static void add_##line(void)                                      \
    {                                                                                              \
        static struct sim_case added = {.name = (text), .play = play_##line};                      \
        sim_add_case(&added);                                                                      \
    }                                                                                              \
    static void play_##line(void)

/* Starts an srun with these options and members of struct sim_srun, and waits half a second. */
#define SRUN(...) sim_start_run((struct sim_srun){.options = __VA_ARGS__})
struct sim_run *sim_start_run(struct sim_srun srun);

/* A rank of the latest attempt. */
#define RANK(run, number) (&sim_step_of(run)->ranks[number])

#define EXPECT(condition) sim_expect(condition, #condition, __FILE__, __LINE__)

/* The mesh's document in the record matches now. */
#define EXPECT_STORED(run, pattern) EXPECT(sim_is_stored(run, pattern))

/* Waits for the run's end, and checks what srun returns. */
#define EXPECT_EXIT(run, code) EXPECT(sim_exit_code(run) == (code))

#define EXPECT_PRINTED(run, text) EXPECT(sim_count_printed(run, text) == 1)
#define EXPECT_NOT_PRINTED(run, text) EXPECT(sim_count_printed(run, text) == 0)

/* `party` is the start of the name of the sender or the receiver, such as "agent 0.n2"; or "". */
#define EXPECT_SENT(party, pattern) EXPECT(sim_count_sent(party, pattern) > 0)
#define EXPECT_NOT_SENT(party, pattern) EXPECT(sim_count_sent(party, pattern) == 0)

void sim_expect(bool holds, const char *condition, const char *file, int line);
bool sim_is_stored(const struct sim_run *run, const char *pattern);
int sim_exit_code(struct sim_run *run);
int sim_count_printed(const struct sim_run *run, const char *text);
int sim_count_sent(const char *party, const char *pattern);

/* Lets time pass until the moment at which one more such message is sent. */
void sim_await_sent(const char *party, const char *pattern);

/* How many events in the record match. */
int sim_count_events(const char *pattern);

/* All ranks that are running exit with 0. */
void sim_finish_ranks(struct sim_run *run);
