/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh status: shows the status of a job's ranks. */
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/job_reader.h"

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
    struct mesh_filter filter = {.name = call_flag(call, "name"),
                                 .columns = call_flag(call, "long")};
    struct job_reader reader = {.name = job};
    struct error error;
    json_t *meshes =
        job_reader_open(&reader, &error) == 0 ? job_reader_meshes(&reader, &filter, &error) : NULL;
    int status = EXIT_YES;

    if (!reader.session && any_is_running(meshes))
        call_fail(EXIT_YES,
                  "the controller of job %s cannot be reached, so this is its record, "
                  "which may be out of date",
                  job);
    job_reader_close(&reader);
    if (!meshes)
        return call_fail(EXIT_NO, "%s", error.text);
    if (json_array_size(meshes) > 0 || call_flag(call, "json"))
        display_meshes(call, reader.id, meshes, only);
    if (json_array_size(meshes) == 0 && filter.name)
        status = call_fail(EXIT_NO, "job %s has no mesh named %s: see `smesh list %s`", job,
                           filter.name, job);
    else if (json_array_size(meshes) == 0 && !call_flag(call, "renew"))
        status = call_fail(EXIT_NO, "job %s has no mesh%s: srun --mesh makes one", job,
                           reader.running ? " yet" : " on record");
    json_decref(meshes);
    return status;
}

static bool renew(const char *job)
{
    struct msg_renewed body;
    json_t *reply = call_controller(job, MESSAGE_PACK(renew), &msg_renewed, &body);
    bool renewed = reply != NULL;

    json_decref(reply);
    return renewed;
}

static int run(const struct call *call)
{
    const char *job = job_of_operand(call->operands[0]);
    const char *ranks = call_flag(call, "ranks");
    struct rankset only = {0};
    struct error error;

    if (!job)
        return EXIT_USAGE;
    if (ranks && rankset_parse(&only, ranks, &error) < 0)
        return call_fail(EXIT_USAGE, "--ranks=%s", error.text);

    bool renewed = !call_flag(call, "renew") || renew(job);
    int status = show(call, job, ranks ? &only : NULL);

    rankset_clear(&only);
    return renewed ? status : EXIT_NO;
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
