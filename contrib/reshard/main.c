/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-reshard: the program behind `smesh reshard`. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "common/options/command.h"
#include "common/text/prefix.h"
#include "contrib/libsmesh/smesh.h"
#include "contrib/reshard/fault.h"
#include "contrib/reshard/run.h"

#define MMAP_THRESHOLD (1024 * 1024)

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

/* A shell expands unquoted braces into one flag for each name, but struct call keeps only the
 * last. */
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

static int read_spec(struct spec *spec, const struct call *call, struct error *error)
{
    const struct flag *flags = call->command->flags;
    const char *path = call_flag(call, "spec");

    if (call->operand_count > 0)
        return error_set(error, "%s follows no flag: put a template or a glob in 'quotes'",
                         SHOW(call->operands[0]));
    if (take_repeated_flags(spec, error) < 0)
        return -1;
    for (size_t i = 0; flags[i].name; i++) {
        if (call->values[i] && strcmp(flags[i].name, "input") != 0)
            spec_set(spec, flags[i].name, flags[i].argument ? call->values[i] : "true");
    }
    if (path && spec_load(spec, path, error) < 0)
        return -1;
    return spec_resolve(spec, error);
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
        return smesh_rank() == 0 ? call_fail(EXIT_NO, "%s", smesh_error()) : EXIT_NO;
    if (smesh_rank() == 0)
        smesh_abort(EXIT_USAGE, smesh_error());
    return EXIT_USAGE;
}

static int run_command(const struct call *call)
{
    struct run_options options = {.spec_path = call_flag(call, "spec"),
                                  .json = call_flag(call, "json") != NULL,
                                  .progress = call_flag(call, "progress") != NULL};
    struct spec spec = {0};
    struct error error;
    int status = EXIT_USAGE;

    flags_are_good = true;
    if (smesh_rank() == 0 && smesh_minimum(&(int64_t){true}) < 0)
        return refuse_ranks();
    prepare_process();
    if (read_spec(&spec, call, &error) < 0)
        smesh_abort(status, error.text);
    else
        status = run_reshard(&spec, &options);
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
        return call_fail(EXIT_NO, "cannot write the output: %s", strerror(errno));
    return status;
}
