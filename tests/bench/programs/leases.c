/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Times grants as a client of the job's controller sees them: from sending the request until the
 * lease, with its placement, is in the record and has come back. It needs a job with 128 CPUs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/os/clock.h"
#include "plugin/client/discover.h"
#include "plugin/client/session.h"
#include "plugin/proto/messages.h"

#define RUNS 201

static struct session *session;
static clockid_t controller_clock;

static int64_t controller_cpu(void)
{
    struct timespec used = {0};

    clock_gettime(controller_clock, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

static json_t *call(json_t *request)
{
    struct error error;
    json_t *reply = session_call(session, request, MINUTE, &error);

    if (!reply) {
        fprintf(stderr, "%s\n", error.text);
        exit(1);
    }
    return reply;
}

/* Returns the reply, from which `lease` is unpacked. */
static json_t *acquire(const char *bundles, const char *state, struct msg_lease *lease)
{
    static unsigned serial;
    struct msg_lease_reply body;
    char token[33];

    snprintf(token, sizeof(token), "%032x", ++serial);

    json_t *reply = call(MESSAGE_PACK(lease_acquire, .token = token, .bundles = bundles,
                                      .ttl = {true, 10 * MINUTE}));

    if (MESSAGE_UNPACK(lease_reply, reply, &body, NULL) < 0 ||
        MESSAGE_UNPACK(lease, body.lease, lease, NULL) < 0 || strcmp(lease->state, state) != 0) {
        fprintf(stderr, "%s is not %s\n", bundles, state);
        exit(1);
    }
    return reply;
}

static void add_leases(int count, const char *bundles, const char *state)
{
    struct msg_lease lease;

    while (count-- > 0)
        json_decref(acquire(bundles, state, &lease));
}

static int ascending(const void *a, const void *b)
{
    return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

static void measure(const char *title, const char *bundles)
{
    int64_t times[RUNS];
    int64_t cpu = controller_cpu();

    for (int run = 0; run < RUNS; run++) {
        int64_t start = clock_steady();
        struct msg_lease lease;
        json_t *reply = acquire(bundles, "granted", &lease);

        times[run] = clock_steady() - start;
        json_decref(call(MESSAGE_PACK(lease_release, .id = lease.id)));
        json_decref(reply);
    }
    qsort(times, RUNS, sizeof(*times), ascending);

    int64_t median = times[RUNS / 2];

    printf(
        "  %-44s median %6.2f ms, best %6.2f ms; the controller's CPU, with the release, %.2f ms\n",
        title, (double)median / MILLISECOND, (double)times[0] / MILLISECOND,
        (double)(controller_cpu() - cpu) / RUNS / MILLISECOND);
}

int main(void)
{
    const char *job = getenv("SLURM_JOB_ID");
    struct endpoint endpoint;
    struct error error = {"run this inside a job"};

    if (!job || !(session = session_start(job, 0, SESSION_ANY_RUN, &error)) ||
        discover_local(&endpoint, session_endpoint(session)->identity.job) < 0 ||
        clock_getcpuclockid(endpoint.pid, &controller_clock) != 0) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    measure("1 bundle", "cpu=1");
    measure("128 bundles", "128:cpu=1");
    add_leases(1, "cpu=1", "granted");
    add_leases(50, "128:cpu=1", "waiting");
    measure("1 bundle, behind 50 requests that wait", "cpu=1");
    add_leases(500, "cpu=0.01", "granted");
    measure("the same, beside 500 leases", "cpu=1");
    add_leases(4500, "cpu=0.01", "granted");
    measure("the same, beside 5,000 leases", "cpu=1");
    session_close(session);
    return 0;
}
