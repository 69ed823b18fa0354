/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/report.h"
#include "plugin/cli/target.h"

static bool any_is_running(json_t *meshes)
{
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        if (field_is(mesh, "state", "running"))
            return true;
    }
    return false;
}

static int show(const struct call *call, const char *job, const struct rankset *only)
{
    struct choice choice = {.name = call_flag(call, "name"), .columns = call_flag(call, "long")};
    struct target target = {.name = job};
    struct error error;
    json_t *meshes =
        target_open(&target, &error) == 0 ? target_meshes(&target, &choice, &error) : NULL;
    int status = EXIT_YES;

    if (!target.session && any_is_running(meshes))
        call_fail(EXIT_YES,
                  "the controller of job %s cannot be reached, so this is its record, "
                  "which may be out of date",
                  job);
    target_close(&target);
    if (!meshes)
        return call_fail(EXIT_NO, "%s", error.text);
    if (json_array_size(meshes) > 0 || call_flag(call, "json"))
        report_print(call, target.id, meshes, only);
    if (json_array_size(meshes) == 0 && choice.name)
        status = call_fail(EXIT_NO, "job %s has no mesh named %s: see `smesh list %s`", job,
                           choice.name, job);
    else if (json_array_size(meshes) == 0 && !call_flag(call, "renew"))
        status = call_fail(EXIT_NO, "job %s has no mesh%s: srun --mesh makes one", job,
                           target.running ? " yet" : " on record");
    json_decref(meshes);
    return status;
}

static int run(const struct call *call)
{
    const char *job = target_job(call->operands[0]);
    const char *ranks = call_flag(call, "ranks");
    struct rankset only = {0};
    struct error error;
    int renewal = EXIT_YES;

    if (!job)
        return EXIT_USAGE;
    if (ranks && rankset_parse(&only, ranks, &error) < 0)
        return call_fail(EXIT_USAGE, "--ranks=%s", error.text);
    if (call_flag(call, "renew"))
        json_decref(target_ask(job, json_pack("{ss}", "type", "renew"), &renewal));

    int status = show(call, job, ranks ? &only : NULL);

    rankset_clear(&only);
    return status == EXIT_YES ? renewal : status;
}

const struct command status_command = {
    .name = "status",
    .operands = "[JOB]",
    .summary = "Show what each rank is doing, or how it ended",
    .most_operands = 1,
    .flags = (const struct flag[]){{"name", "NAME", "only this mesh"},
                                   {"ranks", "SET", "only these ranks, such as 0-3,7"},
                                   {"long", NULL, "a line for each rank"},
                                   {"renew", NULL, "also renew the job's lease"},
                                   FLAGS_TABLE,
                                   {0}},
    .run = run,
};
