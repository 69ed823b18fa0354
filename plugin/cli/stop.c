/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "common/status/rankset.h"
#include "common/text/sanitize.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/target.h"
#include "plugin/proto/pool.h"

#define REASON_SIZE 256

static int check(const struct call *call)
{
    const char *ranks = call_flag(call, "ranks");
    struct rankset set = {0};
    struct error error;

    if (!call_flag(call, "all") == !call_flag(call, "name") || (call_flag(call, "all") && ranks))
        return call_fail(EXIT_USAGE, "stop what? Write --name=NAME [--ranks=SET], or --all");
    if (!ranks)
        return EXIT_YES;
    if (rankset_parse(&set, ranks, &error) < 0)
        return call_fail(EXIT_USAGE, "--ranks=%s", error.text);
    if (set.count == 0)
        return call_fail(EXIT_USAGE, "--ranks is empty: write it like 0-3,7");
    rankset_clear(&set);
    return EXIT_YES;
}

/* Adds the names of those that it has stopped to `stopped`. */
static int ask(const struct call *call, const char *job, const char *type, json_t *stopped)
{
    const char *reason = call_flag(call, "reason");
    const char *name = call_flag(call, "name");
    int status = EXIT_YES;
    json_t *request =
        json_pack("{ss sb ss ss* ss}", "type", type, "all", !name, "name", SANITIZED(name, 128),
                  "ranks", call_flag(call, "ranks"), "reason",
                  SANITIZED(reason && *reason ? reason : "by smesh stop", REASON_SIZE));
    json_t *reply = target_ask(job, request, &status);

    json_array_extend(stopped, json_object_get(reply, "stopped"));
    json_decref(reply);
    return status;
}

static int run(const struct call *call)
{
    int status = check(call);
    const char *job = status == EXIT_YES ? target_job(call->operands[0]) : NULL;

    if (!job)
        return EXIT_USAGE;

    json_t *stopped = json_array();

    /* The sruns that wait go first, or they would start in the room of the meshes. */
    status = ask(call, job, POOL_DISMISS, stopped);
    if (status == EXIT_YES && (call_flag(call, "all") || json_array_size(stopped) == 0))
        status = ask(call, job, "stop", stopped);
    if (status == EXIT_YES && call_flag(call, "json"))
        call_print_json(json_pack("{si sO}", "version", 1, "stopped", stopped));
    json_decref(stopped);
    return status;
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
