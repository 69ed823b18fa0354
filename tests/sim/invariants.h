/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "tests/sim/model.h"

/* What must hold in every history, scripted or random. The scripted processes call these checks as
 * things happen, and a check that fails ends the history. */

enum invariant {
    STATUS_MOVES_FORWARD,
    ONE_ATTEMPT_IS_LIVE,
    NO_BLAME_AFTER_CANCEL,
    NO_VERDICT_WITHOUT_FAULT,
    NO_STOP_WITHOUT_POLICY,
    TAKEOVER_KEEPS_VERDICT,
    NO_DEVICE_GRANTED_TWICE,
    EVERY_RUN_ENDS,
    INVARIANT_COUNT
};

const char *sim_invariant_name(enum invariant invariant);

/* Whether this history has met a situation in which the invariant could have been broken. */
extern bool sim_exercised[INVARIANT_COUNT];

/* Starts to check what the controller stores. */
void sim_watch_record(void);

/* One of the step's nodes is out of reach from now on, for `duration`. */
void sim_note_outage(struct sim_step *step, int64_t duration);

/* srun prints these lines. */
void sim_note_print(struct sim_step *step, const char *lines);

/* A rank's process has started. */
void sim_check_start(const struct sim_rank *rank);

/* Its agent is signalling a rank. */
void sim_check_stop(const struct sim_rank *rank);

/* A lease that stands alone has been granted. */
void sim_check_grant(const struct sim_lease *lease);

/* Lets time pass until the run has ended. */
void sim_await_end(struct sim_run *run);

/* Waits for all runs, ends the job, and checks the final record. */
void sim_end_job(void);
