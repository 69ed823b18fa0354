/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh stop: stops ranks or meshes. */
#include "common/status/rankset.h"
#include "common/text/sanitize.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/job_reader.h"

#define REASON_SIZE 256

static int check_flags(const struct command_args *args)
{
    const char *ranks = args_flag(args, "ranks");
    struct rankset set = {0};
    struct error error;

    if (!args_flag(args, "all") == !args_flag(args, "name") || (args_flag(args, "all") && ranks))
        return command_fail(EXIT_USAGE, "stop what? Write --name=NAME [--ranks=SET], or --all");
    if (!ranks)
        return EXIT_YES;
    if (rankset_parse(&set, ranks, &error) < 0)
        return command_fail(EXIT_USAGE, "--ranks=%s", error.text);
    if (set.count == 0)
        return command_fail(EXIT_USAGE, "--ranks is empty: write it like 0-3,7");
    rankset_clear(&set);
    return EXIT_YES;
}

/* Adds the names of the meshes that `request` has stopped to `stopped`. */
static bool send_stop(const char *job, json_t *request, json_t *stopped)
{
    struct msg_stopped body;
    json_t *reply = call_controller(job, request, &msg_stopped, &body);

    if (!reply)
        return false;
    json_array_extend(stopped, body.stopped);
    json_decref(reply);
    return true;
}

static int run(const struct command_args *args)
{
    const char *job = check_flags(args) == EXIT_YES ? job_of_operand(args->operands[0]) : NULL;

    if (!job)
        return EXIT_USAGE;

    const char *given = args_flag(args, "reason");
    const char *reason = SANITIZED(given && *given ? given : "by smesh stop", REASON_SIZE);
    const char *name = SANITIZED(args_flag(args, "name"), 128);
    const char *ranks = args_flag(args, "ranks");
    bool all = args_flag(args, "all");
    json_t *stopped = json_array();

    /* Cancel the sruns that wait for leases first, or they would start on the freed resources. */
    bool done = send_stop(
        job, MESSAGE_PACK(lease_cancel_waiting, .name = name, .ranks = ranks, .reason = reason),
        stopped);

    if (done && (all || json_array_size(stopped) == 0))
        done = send_stop(
            job, MESSAGE_PACK(stop, .all = all, .name = name, .ranks = ranks, .reason = reason),
            stopped);
    if (done && args_flag(args, "json"))
        command_print_json(json_pack("{si sO}", "version", 1, "stopped", stopped));
    json_decref(stopped);
    return done ? EXIT_YES : EXIT_NO;
}

const struct command stop_command = {
    .name = "stop",
    .operands = "[JOB]",
    .summary = "Stop ranks, a mesh or all meshes",
    .most_operands = 1,
    .flags = (const struct flag[]){{"name", "NAME", "the mesh to stop"},
                                   {"ranks", "SET", "only these of its ranks, such as 0-3,7"},
                                   {"all", NULL, "stop every mesh of the job"},
                                   {"reason", "TEXT", "why; it is kept with the ranks' status"},
                                   FLAG_JSON,
                                   {0}},
    .run = run,
};
