/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/leases.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
#include <uthash.h>

#include "common/os/clock.h"
#include "common/scheduler/lease_mark.h"

#define GRACE_PARAMETER "mesh_grace="
#define GRACE (2 * MINUTE)
#define COMPLETING_WAIT_MAX (10 * SECOND)

struct steps {
    uint32_t begun; /* so far, in all components */
    bool running;
    bool hidden;
};

/* Times are on the wall clock. */
struct lease {
    uint32_t job;
    time_t started;
    int64_t ttl;
    int64_t last_step; /* or the job's start */
    struct steps seen; /* at the last poll */
    int64_t safe_until;
    uint32_t preemptor;
    int64_t reclaimed;
    UT_hash_handle hh;
};

static struct lease *leases;
static int64_t last_poll;
static bool testing;

/* Newer releases do not call the select plugin when a step starts or ends. There a thread calls
 * leases_poll once a second, for as long as there are leases. */
static pthread_t poll_thread;
static bool poll_joinable;
static atomic_bool polling;

static void *poll_leases(void *unused)
{
    const slurmctld_lock_t jobs = {.job = WRITE_LOCK};

    for (bool again = true; again;) {
        sleep(1);
        lock_slurmctld(jobs);
        leases_poll();
        if (!leases)
            polling = false;
        again = polling;
        unlock_slurmctld(jobs);
    }
    return NULL;
}

static void join_poll_thread(void)
{
    if (poll_joinable)
        pthread_join(poll_thread, NULL);
    poll_joinable = false;
}

static void start_polling(void)
{
    join_poll_thread(); /* safe under the job lock, which the old thread does not take again */
    polling = poll_joinable = pthread_create(&poll_thread, NULL, poll_leases, NULL) == 0;
    if (!poll_joinable)
        error("mesh: cannot start a thread: steps renew leases only when a job is scheduled");
}

static void remove_lease(struct lease *lease)
{
    HASH_DEL(leases, lease);
    xfree(lease);
}

void leases_clear(void)
{
    polling = false;
    join_poll_thread();
    while (leases)
        remove_lease(leases);
}

static uint32_t leading_id(const job_record_t *job)
{
    return job->het_job_id ? job->het_job_id : job->job_id;
}

static struct lease *lease_of(const job_record_t *job)
{
    uint32_t id = leading_id(job);
    struct lease *lease;

    HASH_FIND(hh, leases, &id, sizeof(id), lease);
    return lease;
}

/* How long owners get to renew after slurmctld restarts, since they could not while it was down. */
static int64_t grace(void)
{
    const char *found = xstrcasestr(slurm_conf.sched_params, GRACE_PARAMETER);
    int64_t duration = GRACE;
    struct error fault;

    if (!found)
        return duration;
    found += strlen(GRACE_PARAMETER);

    char *text = xstrndup(found, strcspn(found, ","));

    if (duration_parse(text, &duration, &fault) < 0)
        error("mesh: SchedulerParameters: " GRACE_PARAMETER "%s; it is ignored", fault.text);
    xfree(text);
    return duration;
}

void leases_add(const job_record_t *job, int64_t ttl)
{
    struct lease *lease = lease_of(job);

    if (!lease || lease->started != job->start_time) {
        if (lease)
            remove_lease(lease);
        lease = xmalloc(sizeof(*lease));
        *lease = (struct lease){.job = leading_id(job),
                                .started = job->start_time,
                                .ttl = ttl,
                                .last_step = job->start_time * SECOND};
        HASH_ADD(hh, leases, job, sizeof(lease->job), lease);
    }
    lease->seen.begun += job->next_step_id;
    /* These are equal when a job starts, and differ when it is read from the saved state. */
    if (job->time_last_active != job->start_time)
        lease->safe_until = clock_wall() + grace();
    if (!COMPAT_HAS_STEP_HOOKS && !polling)
        start_polling();
}

static bool is_stale(const struct lease_mark *mark, const struct lease *lease,
                     const job_record_t *leader)
{
    return mark->restarts != leader->restart_cnt ||
           mark->since / SECOND < lease->last_step / SECOND;
}

/* The mark's removal also tells the job's controller of a step that was too short for it to see. */
static void remove_stale_mark(const struct lease *lease, job_record_t *leader)
{
    struct lease_mark mark;

    if (!lease_mark_read(&mark, leader->comment) || !is_stale(&mark, lease, leader))
        return;
    lease_mark_remove(&mark, leader->comment);
    if (!*leader->comment)
        xfree(leader->comment);
    last_job_update = time(NULL);
}

static int is_users_step(void *step, void *unused)
{
    return ((const step_record_t *)step)->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID;
}

void leases_note_step(const step_record_t *step)
{
    struct lease *lease = lease_of(step->job_ptr);

    if (!lease || !is_users_step((void *)step, NULL))
        return;
    lease->last_step = clock_wall();

    job_record_t *leader = find_job_record(lease->job);

    if (leader)
        remove_stale_mark(lease, leader);
}

/* Components are found by their consecutive ids. het_job_list cannot be used, since Slurm has it
 * locked while it calls us for each component. */
static struct steps steps_of(job_record_t *leader)
{
    struct steps steps = {0};
    job_record_t *job = leader;

    while (job && leading_id(job) == leader->job_id) {
        steps.begun += job->next_step_id;
        steps.running |= job->step_list && list_find_first(job->step_list, is_users_step, NULL);
        steps.hidden |= compat_has_stepmgr(job);
        job = leader->het_job_id ? find_job_record(job->job_id + 1) : NULL;
    }
    return steps;
}

/* Whether a step has run since the last poll, on a release without step hooks. */
static bool missed_a_step(const struct lease *lease, const struct steps *steps)
{
    return !COMPAT_HAS_STEP_HOOKS && (lease->seen.running || steps->begun != lease->seen.begun);
}

static void poll_running_job(struct lease *lease, job_record_t *leader)
{
    if (!COMPAT_HAS_STEP_HOOKS) {
        struct steps steps = steps_of(leader);

        if (missed_a_step(lease, &steps))
            lease->last_step = clock_wall();
        lease->seen = steps;
    }
    remove_stale_mark(lease, leader);
}

void leases_poll(void)
{
    struct lease *lease;
    struct lease *next;

    if (!leases || clock_steady() - last_poll < SECOND)
        return;
    last_poll = clock_steady();
    HASH_ITER(hh, leases, lease, next) {
        job_record_t *leader = find_job_record(lease->job);

        if (leader && (IS_JOB_RUNNING(leader) || IS_JOB_SUSPENDED(leader)))
            poll_running_job(lease, leader);
        else if (!leader || !IS_JOB_COMPLETING(leader))
            remove_lease(lease);
    }
}

static bool may_be_busy(const struct lease *lease, job_record_t *leader)
{
    struct steps steps = steps_of(leader);

    return steps.running || steps.hidden || missed_a_step(lease, &steps);
}

static int64_t expiry(const struct lease *lease)
{
    job_record_t *leader = find_job_record(lease->job);
    struct lease_mark mark;

    if (!leader || !IS_JOB_RUNNING(leader) || !lease_mark_read(&mark, leader->comment) ||
        is_stale(&mark, lease, leader))
        return 0;

    int64_t since = MAX(mark.since, lease->last_step + lease->ttl);

    return clock_wall() < MAX(since, lease->safe_until) || may_be_busy(lease, leader) ? 0 : since;
}

int64_t leases_expired(const job_record_t *job)
{
    const struct lease *lease = lease_of(job);

    return lease ? expiry(lease) : 0;
}

bool leases_any_expired(void)
{
    const struct lease *lease = leases;

    while (lease && !expiry(lease))
        lease = lease->hh.next;
    return lease;
}

void leases_set_preemptor(const job_record_t *job, const job_record_t *preemptor)
{
    struct lease *lease = lease_of(job);

    if (lease)
        lease->preemptor = preemptor->job_id;
}

bool leases_cancellable(const job_record_t *job)
{
    const struct lease *lease = lease_of(job);

    return lease && (testing || lease->preemptor) && expiry(lease);
}

void leases_set_testing(bool in_progress)
{
    testing = in_progress;
}

void leases_note_reclaim(job_record_t *job)
{
    struct lease *lease = lease_of(job);
    int64_t now = clock_wall();
    char *why =
        xstrdup_printf("mesh: reclaimed for job %u, %s after its lease (--mesh-ttl) expired",
                       lease->preemptor, duration_format(now - expiry(lease)).text);

    lease->reclaimed = now;
    info("JobId=%u %s", job->job_id, why);
    srun_user_message(job, why);
    xstrfmtcat(job->system_comment, "%s%s", job->system_comment ? "; " : "", why);
    xfree(why);
}

bool leases_any_completing(void)
{
    int64_t now = clock_wall();

    for (const struct lease *lease = leases; lease; lease = lease->hh.next) {
        job_record_t *job =
            now - lease->reclaimed < COMPLETING_WAIT_MAX ? find_job_record(lease->job) : NULL;

        if (job && IS_JOB_COMPLETING(job))
            return true;
    }
    return false;
}
