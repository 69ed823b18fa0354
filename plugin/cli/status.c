/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh status: shows the status of a job's ranks. */
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/job_reader.h"

static int show(const struct command_args *args, const char *job, const struct rankset *only)
{
    struct mesh_filter filter = {.name = args_flag(args, "name"),
                                 .columns = args_flag(args, "long")};
    struct job_reader reader = {.name = job};
    struct error error;
    json_t *meshes =
        job_reader_open(&reader, &error) == 0 ? job_reader_meshes(&reader, &filter, &error) : NULL;
    int status = EXIT_YES;

    if (!reader.session && field_any_is(meshes, "state", "running"))
        command_fail(EXIT_YES,
                     "the controller of job %s cannot be reached, so this is its record, "
                     "which may be out of date",
                     job);
    job_reader_close(&reader);
    if (!meshes)
        return command_fail(EXIT_NO, "%s", error.text);
    if (json_array_size(meshes) > 0 || args_flag(args, "json"))
        display_meshes(args, reader.id, meshes, only);
    if (json_array_size(meshes) == 0 && filter.name)
        status = command_fail(EXIT_NO, "job %s has no mesh named %s: see `smesh list %s`", job,
                              filter.name, job);
    else if (json_array_size(meshes) == 0 && !args_flag(args, "renew"))
        status = command_fail(EXIT_NO, "job %s has no mesh%s: srun --mesh makes one", job,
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

static int run(const struct command_args *args)
{
    const char *job = job_of_operand(args->operands[0]);
    const char *ranks = args_flag(args, "ranks");
    struct rankset only = {0};
    struct error error;

    if (!job)
        return EXIT_USAGE;
    if (ranks && rankset_parse(&only, ranks, &error) < 0)
        return command_fail(EXIT_USAGE, "--ranks=%s", error.text);

    bool renewed = !args_flag(args, "renew") || renew(job);
    int status = show(args, job, ranks ? &only : NULL);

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
