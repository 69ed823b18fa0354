/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-reshard: the program behind `smesh reshard`. It reads the flags, runs the phases with a
 * barrier after each, and reports the result. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/options/subcommand.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/text/prefix.h"
#include "common/wire/field.h"
#include "contrib/libsmesh/smesh.h"
#include "contrib/reshard/manifest.h"
#include "contrib/reshard/phases.h"
#include "contrib/reshard/shard_plan.h"

#define MMAP_THRESHOLD (1024 * 1024)
#define KEY_MAP_MAX ((uint64_t)2 * 1024 * 1024 * 1024)

struct run {
    const struct command_args *args;
    struct context ctx;
    struct progress_monitor monitor;
    struct fault fault;
    bool barrier_failed; /* whether the fault came from a barrier */
};

static const struct flag own_flags[] = {
    {"spec", "FILE", "take the settings above from a JSON file; flags win"},
    {"progress", NULL, "print a line of progress every 5s, where there is no terminal for a bar"},
    {"json", NULL, "print the manifest"},
};

static char **arguments;
static bool flags_are_good;

/* The value of `flag` if `argument` is that flag, else NULL. */
static const char *value_at(char **argument, const char *flag)
{
    const char *rest = skip_prefix(*argument, flag);

    if (!rest || (*rest && *rest != '='))
        return NULL;
    return *rest ? rest + 1 : argument[1];
}

/* A shell expands unquoted braces into one flag for each name, but struct command_args keeps only
 * the last. */
static int take_repeated_flags(struct spec *spec, struct error *error)
{
    unsigned outputs = 0;

    for (char **argument = arguments; *argument; argument++) {
        const char *input = value_at(argument, "--input");

        if (input)
            spec_set(spec, "input", input);
        outputs += value_at(argument, "--output") != NULL;
    }
    if (outputs > 1)
        return error_set(error, "--output is given %u times: put its template in 'quotes'",
                         outputs);
    return 0;
}

static int read_spec(struct spec *spec, const struct command_args *args, struct error *error)
{
    const struct flag *flags = args->command->flags;
    const char *path = args_flag(args, "spec");

    if (args->operand_count > 0)
        return error_set(error, "%s follows no flag: put a template or a glob in 'quotes'",
                         SHOW(args->operands[0]));
    if (take_repeated_flags(spec, error) < 0)
        return -1;
    for (size_t i = 0; flags[i].name; i++) {
        if (args->values[i] && strcmp(flags[i].name, "input") != 0)
            spec_set(spec, flags[i].name, flags[i].argument ? args->values[i] : "true");
    }
    if (path && spec_load(spec, path, error) < 0)
        return -1;
    return spec_resolve(spec, error);
}

static int barrier(struct run *run)
{
    if (progress_add(&run->ctx.progress, 0, &run->fault) < 0)
        return -1;
    run->barrier_failed = smesh_barrier() < 0;
    return run->barrier_failed ? error_set(&run->fault.error, "%s", smesh_error()) : 0;
}

static int load_keymap(struct context *ctx, struct fault *fault)
{
    const char *path = ctx->spec->key_map;
    uint64_t room = rank_limits_table_room(&ctx->limits);
    bool is_tight = room / 2 < KEY_MAP_MAX;
    struct error error;
    char *text = file_read_text(path, is_tight ? room / 2 : KEY_MAP_MAX, &error);

    if (!text)
        return fault_input(fault, "%s%s", error.text,
                           errno == EFBIG && is_tight ? ": raise --memory" : "");
    if (!(ctx->keymap = keymap_parse(text, room, &error)))
        return fault_input(fault, "%s: %s", SHOW(path), error.text);
    ctx->limits.tables += keymap_memory(ctx->keymap);
    return 0;
}

/* Only rank 0 expands the user's inputs, so that all ranks work on the same list. */
static int prepare(struct run *run)
{
    struct context *ctx = &run->ctx;
    struct fault *fault = &run->fault;

    if (ctx->rank != 0)
        return barrier(run) < 0 ? -1 : inputs_load(ctx, fault);
    if (inputs_find(ctx, fault) < 0 || (ctx->spec->key_map && load_keymap(ctx, fault) < 0) ||
        shard_plan_check_names(ctx, fault) < 0 || work_dir_create(&ctx->work, fault) < 0)
        return -1;

    int found = manifest_read(ctx->spec->manifest.text, ctx->spec, NULL, NULL, fault);

    if (found < 0 || inputs_save(ctx, fault) < 0)
        return -1;
    ctx->has_manifest = found;
    return barrier(run);
}

static int run_phase(struct run *run, const char *name,
                     int (*phase)(struct context *, struct fault *))
{
    struct context *ctx = &run->ctx;
    int64_t start = clock_steady();

    if (phase(ctx, &run->fault) < 0 ||
        (ctx->rank != 0 && context_report(ctx, name, &run->fault) < 0) || barrier(run) < 0 ||
        (ctx->rank == 0 && context_gather(ctx, name, &run->fault) < 0))
        return -1;
    json_object_set_new(ctx->counts, "seconds", field_from_seconds(clock_steady() - start));
    json_object_set_new(ctx->phases, name, ctx->counts);
    ctx->counts = json_object();
    return 0;
}

static int run_phases(struct run *run)
{
    if (prepare(run) < 0 || run_phase(run, "extract", phase_extract) < 0 ||
        run_phase(run, "sort", phase_sort) < 0 || run_phase(run, "check", phase_check) < 0)
        return -1;
    return run->ctx.spec->dry_run ? 0 : run_phase(run, "create", phase_create);
}

/* All ranks wait for the commit, since each may go on to a command that reads the shards. */
static int commit_and_report(struct run *run)
{
    struct context *ctx = &run->ctx;

    if ((ctx->rank == 0 && !ctx->spec->dry_run && phase_commit(ctx, &run->fault) < 0) ||
        barrier(run) < 0)
        return -1;
    smesh_progress("done");
    if (ctx->rank != 0)
        return 0;
    return args_flag(run->args, "json") ? manifest_print(ctx, stdout, &run->fault)
                                        : manifest_summarize(ctx, &run->fault);
}

/* Only the rank that creates the abort marker reports its error, since later errors follow from the
 * first. After a signal or a failed barrier the mesh is not aborted, so that it may restart. */
static int fail_run(struct run *run)
{
    bool marked = work_dir_mark(run->monitor.abort_marker.text) == 0;
    bool is_secondary = run->monitor.peer_aborted || (!marked && errno == EEXIST);
    int status = run->fault.bad_input ? EXIT_USAGE : EXIT_NO;

    if (run->monitor.signal || is_secondary)
        return EXIT_NO;
    if (run->barrier_failed)
        return marked ? command_fail(EXIT_NO, "%s", run->fault.error.text) : EXIT_NO;
    smesh_abort(status, run->fault.error.text);
    return status;
}

static void reraise(int signal)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, signal);
    raise(signal);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static int run_with_monitor(struct run *run)
{
    run->monitor.progress = &run->ctx.progress;
    run->monitor.abort_marker = work_dir_path(&run->ctx.work, "abort");
    run->monitor.prints = args_flag(run->args, "progress") != NULL;
    if (progress_monitor_start(&run->monitor, &run->fault) < 0)
        return fail_run(run);

    int result = run_phases(run);

    progress_monitor_stop(&run->monitor);

    int status = result == 0 && commit_and_report(run) == 0 ? EXIT_YES : fail_run(run);

    /* The last phase's barrier has already shown that no rank uses the work directory. */
    if (result < 0)
        work_dir_leave(&run->ctx.work, run->ctx.rank, run->ctx.size);
    else if (run->ctx.rank == 0)
        work_dir_leave(&run->ctx.work, 0, 0);
    if (status != EXIT_YES && run->monitor.signal)
        reraise(run->monitor.signal);
    return status;
}

/* Returns the exit status, or re-raises the signal that stopped the run. */
static int run_reshard(const struct spec *spec, const struct command_args *args)
{
    struct run run = {
        .args = args,
        .ctx = {.spec = spec,
                .spec_path = args_flag(args, "spec"),
                .rank = smesh_rank(),
                .size = smesh_size(),
                .attempt = smesh_attempt(),
                .started = clock_wall(),
                .mutex = PTHREAD_MUTEX_INITIALIZER},
    };

    if (rank_limits_find(&run.ctx.limits, spec, &run.fault.error) < 0) {
        smesh_abort(EXIT_USAGE, run.fault.error.text);
        return EXIT_USAGE;
    }
    work_dir_locate(&run.ctx.work, spec, run.ctx.size > 1 ? getenv("MESH_RUN") : NULL,
                    run.ctx.attempt);
    run.ctx.counts = json_object();
    run.ctx.phases = json_object();

    int status = run_with_monitor(&run);

    inputs_clear(&run.ctx.inputs);
    keymap_free(run.ctx.keymap);
    warnings_clear(&run.ctx.warnings);
    json_decref(run.ctx.counts);
    json_decref(run.ctx.phases);
    return status;
}

static void prepare_process(void)
{
    struct rlimit files;

    /* A shuffle reads from all inputs at once. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* With a fixed threshold, what one phase frees goes back to the kernel before the next. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* Without collectives, ranks would overwrite each other's work. All exit, and rank 0 says why. */
static int refuse_ranks(void)
{
    if (errno != ENOTSUP)
        return smesh_rank() == 0 ? command_fail(EXIT_NO, "%s", smesh_error()) : EXIT_NO;
    if (smesh_rank() == 0)
        smesh_abort(EXIT_USAGE, smesh_error());
    return EXIT_USAGE;
}

static int run_command(const struct command_args *args)
{
    struct spec spec = {0};
    struct error error;
    int status = EXIT_USAGE;

    flags_are_good = true;
    if (smesh_rank() == 0 && smesh_minimum(&(int64_t){true}) < 0)
        return refuse_ranks();
    prepare_process();
    if (read_spec(&spec, args, &error) < 0)
        smesh_abort(status, error.text);
    else
        status = run_reshard(&spec, args);
    spec_clear(&spec);
    return status;
}

/* Rank 0 reads the flags while the others wait, so that help and wrong usage are printed once. */
static int run_in_turn(const struct command *command, int argc, char **argv)
{
    int64_t go_on = true;

    smesh_ready();
    if (smesh_rank() != 0 && smesh_minimum(&go_on) < 0)
        return refuse_ranks();
    if (!go_on)
        return EXIT_YES;

    int status = command_run(command, argc, argv);

    if (flags_are_good)
        return status;
    if (status == EXIT_YES)
        smesh_minimum(&(int64_t){false});
    else if (smesh_size() > 1)
        smesh_abort(status, "the flags of reshard are wrong");
    return status;
}

int main(int argc, char **argv)
{
    struct flag flags[FLAGS_MAX] = {0};
    struct command command = {.name = "reshard",
                              .operands = "",
                              .summary = "Sort, shuffle and resize the shards of a data set",
                              .most_operands = argc,
                              .flags = flags,
                              .run = run_command};

    memcpy(flags + spec_flags(flags), own_flags, sizeof(own_flags));
    program_invocation_short_name = "smesh";
    arguments = argv;

    int status = run_in_turn(&command, argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail(EXIT_NO, "cannot write the output: %s", strerror(errno));
    return status;
}
