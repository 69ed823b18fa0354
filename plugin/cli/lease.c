/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <errno.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/pool/ledger.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/pool.h"
#include "plugin/cli/table.h"
#include "plugin/cli/target.h"
#include "plugin/client/reconnect.h"
#include "plugin/proto/pool.h"

#define ASK_AGAIN_INTERVAL (5 * SECOND)
#define TOKEN_BYTES 16
#define ID_SHOWN 64

static void print_document(const char *key, json_t *value)
{
    call_print_json(json_pack("{si sO}", "version", 1, key, value));
}

static json_t *acquire_request(const struct request *request, int64_t ttl, bool wait)
{
    unsigned char bytes[TOKEN_BYTES];
    char token[2 * TOKEN_BYTES + 1];
    struct text spec = {0};

    randombytes_buf(bytes, sizeof(bytes));
    sodium_bin2hex(token, sizeof(token), bytes, sizeof(bytes));
    request_format(request, &spec);

    json_t *message = json_pack(
        "{ss ss ss ss so sb}", "type", POOL_ACQUIRE, "token", token, "bundles", text_string(&spec),
        "strategy", strategy_name(request->strategy), "ttl", field_from_seconds(ttl), "wait", wait);

    text_clear(&spec);
    return message;
}

/* Takes the reference to the first reply, and returns the last. The last request does not wait, so
 * that the controller decides in one step between a grant and a withdrawal. A lease that others
 * have been stopped for is waited for in any case. */
static json_t *await_lease(struct reconnect *reconnect, json_t *request, json_t *reply,
                           int64_t deadline, struct error *error)
{
    bool told = false;

    for (const json_t *lease;
         field_is(lease = json_object_get(reply, "lease"), "state", "waiting");) {
        bool claiming = field_flag(lease, "claiming");
        int64_t again = clock_steady() + ASK_AGAIN_INTERVAL;

        if (!claiming && !field_flag(request, "wait"))
            break;
        if (!told && !claiming)
            call_fail(EXIT_YES, "waiting for the lease: %s", field_text(lease, "reason"));
        told = true;
        json_decref(reply);
        reply = reconnect_receive(reconnect, -1, claiming ? again : MIN(again, deadline));
        if (!reply) {
            json_object_set_new(request, "wait", json_boolean(clock_steady() < deadline));
            reply = reconnect_call(reconnect, json_incref(request), POOL_TIMEOUT, error);
        }
    }
    return reply;
}

static int print_grant(const struct call *call, json_t *lease)
{
    if (field_is(lease, "state", "waiting"))
        return call_fail(EXIT_NO, "no lease within %s: %s", call_flag(call, "timeout"),
                         field_text(lease, "reason"));
    if (field_is(lease, "state", "ended"))
        return call_fail(EXIT_NO, "no lease: %s", field_text(lease, "reason"));
    if (call_flag(call, "json"))
        print_document("lease", lease);
    else
        puts(field_text(lease, "id"));
    return EXIT_YES;
}

/* A lease that was refused since it could not be stored has its room all the same. */
static void withdraw(const char *job, const json_t *request)
{
    json_t *release =
        json_pack("{ss ss}", "type", POOL_RELEASE, "token", field_text(request, "token"));
    struct error error;

    json_decref(pool_call(job, release, &error));
}

static int run_acquire(const struct call *call)
{
    struct request bundles = {0};
    int64_t ttl = LEASE_TTL;
    int64_t timeout = DURATION_MAX;
    const char *job = NULL;

    if (call_time(call, "ttl", MILLISECOND, DURATION_MAX, &ttl) != EXIT_YES ||
        call_time(call, "timeout", 0, DURATION_MAX, &timeout) != EXIT_YES ||
        pool_read_request(call, &bundles) != EXIT_YES || !(job = target_job_of_flag(call))) {
        request_clear(&bundles);
        return EXIT_USAGE;
    }

    json_t *request = acquire_request(&bundles, ttl, timeout > 0);
    int64_t deadline = clock_steady() + timeout;
    struct reconnect *reconnect = NULL;
    json_t *reply = NULL;
    struct error error;

    if (pool_prepare(job, &error) == 0) {
        reconnect = reconnect_open(job, 0, json_incref(request), &reply, &error);
        if (reconnect)
            reply = await_lease(reconnect, request, reply, deadline, &error);
        if (!reply && errno == EINVAL)
            withdraw(job, request);
    }

    int status = reply ? print_grant(call, json_object_get(reply, "lease"))
                       : call_fail(EXIT_NO, "%s", error.text);

    reconnect_close(reconnect);
    json_decref(reply);
    json_decref(request);
    request_clear(&bundles);
    return status;
}

/* Sends a request, whose reference it takes, to the job of the call, and has `show` print the
 * reply. */
static int converse(const struct call *call, const char *operand, json_t *request,
                    int (*show)(const struct call *call, json_t *reply))
{
    const char *job = operand ? target_job(operand) : target_job_of_flag(call);
    struct error error;

    if (!job) {
        json_decref(request);
        return EXIT_USAGE;
    }

    json_t *reply = pool_call(job, request, &error);
    int status = reply ? show(call, reply) : call_fail(EXIT_NO, "%s", error.text);

    json_decref(reply);
    return status;
}

static int show_renewal(const struct call *call, json_t *reply)
{
    json_t *lease = json_object_get(reply, "lease");

    if (call_flag(call, "json"))
        print_document("lease", lease ? lease : reply);
    return EXIT_YES;
}

static int run_renew(const struct call *call)
{
    int64_t ttl = 0;

    if (call_time(call, "ttl", MILLISECOND, DURATION_MAX, &ttl) != EXIT_YES)
        return EXIT_USAGE;
    if (call->operand_count == 0 && ttl)
        return call_fail(EXIT_USAGE, "--ttl needs a lease's ID: the job's own has its --mesh-ttl");
    if (call->operand_count == 0)
        return converse(call, NULL, json_pack("{ss}", "type", "renew"), show_renewal);
    return converse(call, NULL,
                    json_pack("{ss ss so*}", "type", POOL_RENEW, "id",
                              SANITIZED(call->operands[0], ID_SHOWN), "ttl",
                              ttl ? field_from_seconds(ttl) : NULL),
                    show_renewal);
}

static int show_release(const struct call *call, json_t *reply)
{
    if (!field_flag(reply, "known"))
        call_fail(EXIT_YES, "there is no lease %s, so nothing was released", call->operands[0]);
    return EXIT_YES;
}

static int run_release(const struct call *call)
{
    return converse(
        call, NULL,
        json_pack("{ss ss}", "type", POOL_RELEASE, "id", SANITIZED(call->operands[0], ID_SHOWN)),
        show_release);
}

static const char *or_dash(const char *text)
{
    return *text ? text : "-";
}

static void add_row(struct table *table, const json_t *lease)
{
    const json_t *expires_in = json_object_get(lease, "expires_in");
    int64_t left = llround(json_number_value(expires_in) * SECOND);

    table_add(table, "%s", field_text(lease, "id"));
    table_add(table, "%s", field_text(lease, "state"));
    if (json_is_number(expires_in))
        table_add(table, left > 0 ? "in %s" : "%s ago",
                  duration_format(left > 0 ? left : -left).text);
    else
        table_add(table, "-");
    table_add(table, "%s", or_dash(field_text(lease, "mesh")));
    table_add(table, "%s", or_dash(SANITIZED(field_text(lease, "nodes"), 48)));
    table_add(table, "%s", field_text(lease, "strategy"));
    table_add(table, "%s", SANITIZED(field_text(lease, "bundles"), 96));
    table_add(table, "%s", field_text(lease, "reason"));
}

static int show_list(const struct call *call, json_t *reply)
{
    struct table table = {.headers = (const char *[]){"ID", "STATE", "EXPIRES", "MESH", "NODES",
                                                      "STRATEGY", "BUNDLES", "REASON", NULL}};
    json_t *leases = json_object_get(reply, "leases");

    if (call_flag(call, "json")) {
        print_document("leases", leases);
        return EXIT_YES;
    }
    for (size_t i = 0; i < json_array_size(leases); i++)
        add_row(&table, json_array_get(leases, i));
    table_print(&table, call);
    return EXIT_YES;
}

static int run_list(const struct call *call)
{
    if (call->operand_count > 0 && call_flag(call, "job"))
        return call_fail(EXIT_USAGE, "the job is given twice: leave out JOB or --job");
    return converse(call, call->operand_count ? call->operands[0] : NULL,
                    json_pack("{ss ss sb}", "type", POOL_LIST, "id",
                              SANITIZED(call_flag(call, "id"), ID_SHOWN), "units",
                              !call_flag(call, "json")),
                    show_list);
}

const struct command lease_acquire_command = {
    .name = "lease acquire",
    .operands = "",
    .summary = "Reserve bundles in the job's pool, and print the lease's id",
    .flags =
        (const struct flag[]){FLAG_BUNDLES,
                              FLAG_STRATEGY,
                              {"ttl", "TIME", "it expires unless renewed within this time (2m)"},
                              {"timeout", "TIME", "wait this long at most; 0s does not wait"},
                              FLAG_JOB,
                              FLAG_JSON,
                              {0}},
    .run = run_acquire,
};

const struct command lease_renew_command = {
    .name = "lease renew",
    .operands = "[ID]",
    .summary = "Renew a lease, or without an ID the job's own",
    .most_operands = 1,
    .flags = (const struct flag[]){{"ttl", "TIME", "a new time to live"}, FLAG_JOB, FLAG_JSON, {0}},
    .run = run_renew,
};

const struct command lease_release_command = {
    .name = "lease release",
    .operands = "ID",
    .summary = "End a lease, and stop the ranks that run on it",
    .least_operands = 1,
    .most_operands = 1,
    .flags = (const struct flag[]){FLAG_JOB, {0}},
    .run = run_release,
};

const struct command lease_list_command = {
    .name = "lease list",
    .operands = "[JOB]",
    .summary = "Show the job's leases, and the requests that wait",
    .most_operands = 1,
    .flags = (const struct flag[]){{"id", "ID", "only this lease; in JSON, with its placement"},
                                   FLAG_JOB,
                                   FLAGS_TABLE,
                                   {0}},
    .run = run_list,
};
