/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/compat.h"

/* Tracks the running jobs that were submitted with --mesh-ttl. The components of a heterogeneous
 * job share one lease. Nothing is saved: it is rebuilt from slurmctld's own state. */

void leases_add(const job_record_t *job, int64_t ttl);

/* Frees all leases. Call it with no lock held. */
void leases_clear(void);

/* A step has started or ended, which renews its job's lease. */
void leases_note_step(const step_record_t *step);

/* Drops the jobs that have ended, and removes stale marks from Comments. Without step hooks, it
 * also looks for new steps. It does the work at most once a second. */
void leases_poll(void);

/* When the job's lease expired, on the wall clock; 0 unless it may be reclaimed now. */
int64_t leases_expired(const job_record_t *job);
bool leases_any_expired(void);

/* Records that the job has been chosen to be preempted by `preemptor`. */
void leases_set_preemptor(const job_record_t *job, const job_record_t *preemptor);

/* Whether the job's preempt mode is CANCEL: its lease has expired, and it has a preemptor or a job
 * test is in progress. At other times the gang scheduler would kill it with no message. */
bool leases_cancellable(const job_record_t *job);
void leases_set_testing(bool in_progress);

/* Tells the job's owner why it is being reclaimed. */
void leases_note_reclaim(job_record_t *job);

/* Whether a reclaimed job is still completing, so that more resources are about to be freed. */
bool leases_any_completing(void);
