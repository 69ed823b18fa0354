/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/compat.h"

/* The running jobs that were submitted with --mesh-ttl. Any component of a heterogeneous job stands
 * for the whole. Nothing here is saved: slurmctld's own state is enough to start again. */

void leases_add(const job_record_t *job, int64_t ttl);
void leases_forget(void);
bool leases_exist(void);

/* A step has started or ended, which renews its job's lease. */
void leases_note_step(const step_record_t *step);

/* Forgets the jobs that have ended, and removes stale marks. Where Slurm does not tell of steps, it
 * also looks for them. It is cheap to call often. */
void leases_sweep(void);

/* When the job's lease expired, on the wall clock; 0 unless it may be reclaimed now. */
int64_t leases_expired(const job_record_t *job);
bool leases_any_expired(void);

/* The job may be about to be reclaimed for `claimant`. */
void leases_note_claim(const job_record_t *job, const job_record_t *claimant);

/* Whether the job is to give way by being cancelled: its lease has expired, and is claimed or on
 * offer. Leases are on offer only during a trial, or the gang scheduler would kill them
 * unannounced. */
bool leases_cancellable(const job_record_t *job);
void leases_offer(bool offered);

/* The job is being reclaimed: tells its owner why. */
void leases_note_reclaim(job_record_t *job);

/* Whether a reclaimed job is still ending, so that more room is about to come free. */
bool leases_settling(void);
