/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh lease acquire, renew, release and list: manage the standalone leases of a job's pool. */
#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/pool/lease_table.h"
#include "common/text/sanitize.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/job_reader.h"
#include "plugin/cli/pool_client.h"
#include "plugin/cli/table.h"
#include "plugin/client/reconnect.h"

#define ASK_AGAIN_INTERVAL (5 * SECOND)
#define TOKEN_BYTES 16
#define ID_SHOWN 64

static void print_document(const char *key, json_t *value)
{
    command_print_json(json_pack("{si sO}", "version", 1, key, value));
}

/* Unpacks a lease_reply or a lease_update, and returns as unpack_reply does. */
static json_t *unpack_lease(json_t *reply, struct msg_lease *lease, struct error *error)
{
    struct msg_lease_reply body;

    if (!unpack_reply(reply, &msg_lease_reply, &body, error))
        return NULL;
    if (MESSAGE_UNPACK(lease, body.lease, lease, error) == 0)
        return reply;
    json_decref(reply);
    errno = EINVAL;
    return NULL;
}

/* Takes the reference to the first reply, and returns the last. After the deadline it repeats the
 * request without `wait`, so that the controller atomically either grants or withdraws it. If other
 * leases are already being reclaimed for this one, it waits past the deadline. */
static json_t *await_lease(struct reconnect *reconnect, struct msg_lease_acquire *request,
                           json_t *reply, int64_t deadline, struct msg_lease *lease,
                           struct error *error)
{
    bool first = true;

    while ((reply = unpack_lease(reply, lease, error)) && strcmp(lease->state, "waiting") == 0 &&
           (lease->claiming || request->wait.value)) {
        int64_t again = clock_steady() + ASK_AGAIN_INTERVAL;

        if (first && !lease->claiming)
            command_fail(EXIT_YES, "waiting for the lease: %s", lease->reason);
        first = false;
        json_decref(reply);
        reply = reconnect_receive(reconnect, -1, lease->claiming ? again : MIN(again, deadline));
        if (!reply) {
            request->wait.value = clock_steady() < deadline;
            reply = reconnect_call(reconnect, message_pack(request), CONTROLLER_TIMEOUT, error);
        }
    }
    return reply;
}

static int acquire(const struct command_args *args, const char *job,
                   struct msg_lease_acquire *request, int64_t deadline)
{
    struct error error;
    struct msg_lease lease;
    json_t *reply = NULL;
    int status = EXIT_YES;

    if (pool_prepare(job, &error) < 0)
        return command_fail(EXIT_NO, "%s", error.text);

    struct reconnect *reconnect = reconnect_open(job, 0, message_pack(request), &reply, &error);

    if (reconnect)
        reply = await_lease(reconnect, request, reply, deadline, &lease, &error);
    /* A lease that was refused because it could not be stored still holds its resources. */
    if (!reply && errno == EINVAL)
        json_decref(pool_call(job, MESSAGE_PACK(lease_release, .token = request->token),
                              &(struct error){""}));
    if (!reconnect || !reply)
        status = command_fail(EXIT_NO, "%s", error.text);
    else if (strcmp(lease.state, "waiting") == 0)
        status = command_fail(EXIT_NO, "no lease within %s: %s", args_flag(args, "timeout"),
                              lease.reason);
    else if (strcmp(lease.state, "ended") == 0)
        status = command_fail(EXIT_NO, "no lease: %s", lease.reason);
    else if (args_flag(args, "json"))
        print_document("lease", json_object_get(reply, "lease"));
    else
        puts(lease.id);
    reconnect_close(reconnect);
    json_decref(reply);
    return status;
}

static int run_acquire(const struct command_args *args)
{
    struct bundle_list bundles = {0};
    struct text spec = {0};
    unsigned char bytes[TOKEN_BYTES];
    char token[2 * TOKEN_BYTES + 1];
    int64_t ttl = LEASE_TTL;
    int64_t timeout = DURATION_MAX;
    const char *job = NULL;
    int status = EXIT_USAGE;

    if (args_time(args, "ttl", MILLISECOND, DURATION_MAX, &ttl) == EXIT_YES &&
        args_time(args, "timeout", 0, DURATION_MAX, &timeout) == EXIT_YES &&
        pool_read_bundles(args, &bundles) == EXIT_YES && (job = job_of_flag(args))) {
        randombytes_buf(bytes, sizeof(bytes));
        sodium_bin2hex(token, sizeof(token), bytes, sizeof(bytes));
        bundle_list_format(&bundles, &spec);

        struct msg_lease_acquire request = {&msg_lease_acquire,
                                            .token = token,
                                            .bundles = text_string(&spec),
                                            .strategy = strategy_name(bundles.strategy),
                                            .ttl = {true, ttl},
                                            .wait = {true, timeout > 0}};

        status = acquire(args, job, &request, clock_steady() + timeout);
    }
    text_clear(&spec);
    bundle_list_clear(&bundles);
    return status;
}

/* Sends a request, whose reference it takes, to the pool of `job`, which is NULL after a usage
 * error. Unpacks the reply as `type`, and has `print` show it. Returns the exit status. */
static int call_and_print(const struct command_args *args, const char *job, json_t *request,
                          const struct message_type *type,
                          int (*print)(const struct command_args *, const union message *,
                                       json_t *reply))
{
    union message body;
    struct error error;

    if (!job) {
        json_decref(request);
        return EXIT_USAGE;
    }

    json_t *reply = unpack_reply(pool_call(job, request, &error), type, &body, &error);
    int status = reply ? print(args, &body, reply) : command_fail(EXIT_NO, "%s", error.text);

    json_decref(reply);
    return status;
}

static int print_renewal(const struct command_args *args, const union message *body, json_t *reply)
{
    if (args_flag(args, "json"))
        print_document("lease", args->operand_count ? body->lease_reply.lease : reply);
    return EXIT_YES;
}

static int run_renew(const struct command_args *args)
{
    int64_t ttl = 0;

    if (args_time(args, "ttl", MILLISECOND, DURATION_MAX, &ttl) != EXIT_YES)
        return EXIT_USAGE;
    if (args->operand_count == 0 && ttl)
        return command_fail(EXIT_USAGE,
                            "--ttl needs a lease's ID: the job's own has its --mesh-ttl");
    if (args->operand_count == 0)
        return call_and_print(args, job_of_flag(args), MESSAGE_PACK(renew), &msg_renewed,
                              print_renewal);

    json_t *request = MESSAGE_PACK(lease_renew, .id = SANITIZED(args->operands[0], ID_SHOWN),
                                   .ttl = {ttl > 0, ttl});

    return call_and_print(args, job_of_flag(args), request, &msg_lease_reply, print_renewal);
}

static int print_release(const struct command_args *args, const union message *body, json_t *reply)
{
    if (!body->lease_released.known)
        command_fail(EXIT_YES, "there is no lease %s, so nothing was released", args->operands[0]);
    return EXIT_YES;
}

static int run_release(const struct command_args *args)
{
    json_t *request = MESSAGE_PACK(lease_release, .id = SANITIZED(args->operands[0], ID_SHOWN));

    return call_and_print(args, job_of_flag(args), request, &msg_lease_released, print_release);
}

static const char *or_dash(const char *text)
{
    return text && *text ? text : "-";
}

static void add_row(struct table *table, const struct msg_lease *lease)
{
    int64_t left = lease->expires_in.value;

    table_add(table, "%s", lease->id);
    table_add(table, "%s", lease->state);
    if (lease->expires_in.given)
        table_add(table, left > 0 ? "in %s" : "%s ago",
                  duration_format(left > 0 ? left : -left).text);
    else
        table_add(table, "-");
    table_add(table, "%s", or_dash(lease->mesh));
    table_add(table, "%s", or_dash(SANITIZED(lease->nodes, 48)));
    table_add(table, "%s", lease->strategy);
    table_add(table, "%s", SANITIZED(lease->bundles, 96));
    table_add(table, "%s", lease->reason);
}

static int print_list(const struct command_args *args, const union message *body, json_t *reply)
{
    struct table table = {.headers = (const char *[]){"ID", "STATE", "EXPIRES", "MESH", "NODES",
                                                      "STRATEGY", "BUNDLES", "REASON", NULL}};
    struct msg_lease lease;
    struct error error;
    int status = EXIT_YES;

    if (args_flag(args, "json")) {
        print_document("leases", body->leases.leases);
        return EXIT_YES;
    }
    for (size_t i = 0; i < json_array_size(body->leases.leases); i++) {
        if (MESSAGE_UNPACK(lease, json_array_get(body->leases.leases, i), &lease, &error) < 0)
            status = command_fail(EXIT_NO, "cannot read a lease: %s", error.text);
        else
            add_row(&table, &lease);
    }
    table_print(&table, args);
    return status;
}

static int run_list(const struct command_args *args)
{
    if (args->operand_count > 0 && args_flag(args, "job"))
        return command_fail(EXIT_USAGE, "the job is given twice: leave out JOB or --job");

    const char *job = args->operand_count ? job_of_operand(args->operands[0]) : job_of_flag(args);
    json_t *request = MESSAGE_PACK(lease_list, .id = SANITIZED(args_flag(args, "id"), ID_SHOWN),
                                   .units = !args_flag(args, "json"));

    return call_and_print(args, job, request, &msg_leases, print_list);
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
