/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/launcher.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/os/spawn.h"
#include "common/text/prefix.h"
#include "common/text/units.h"
#include "plugin/proto/launcher.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/options.h"
#include "plugin/spank/srun_argv.h"
#include "plugin/spank/step_env.h"

#define LEADING_WORDS 5
#define ADVICE_TIMEOUT (8 * SECOND)
#define ADVICE_MAX 16384

static bool set_no_kill; /* SBATCH_NO_KILL is ours, and not the user's */

/* Returns "srun", "sbatch" or "salloc", and stores this program's path. */
static const char *own_command(char program[PATH_MAX])
{
    ssize_t length = readlink("/proc/self/exe", program, PATH_MAX - 1);

    program[length < 0 ? 0 : length] = '\0';
    if (spank_context() == S_CTX_LOCAL)
        return "srun";
    return strstr(basename(program), "salloc") ? "salloc" : "sbatch";
}

static bool script_is_on_stdin(const char *command_name)
{
    if (strcmp(command_name, "sbatch") != 0)
        return false;
    if (optind >= argument_count)
        return !srun_argv_has_prefix("--wr", argument_count);
    return starts_with(arguments[optind], "/dev/stdin") ||
           starts_with(arguments[optind], "/dev/fd/");
}

/* Before Slurm has parsed the options: the first argument that cannot be an option's value. */
static int guess_script(void)
{
    int i = 1;

    for (bool may_be_value = false; i < argument_count; i++) {
        const char *word = arguments[i];

        if (*word != '-' && !may_be_value)
            break;
        may_be_value = *word == '-' && (word[1] == '-' ? !strchr(word, '=') : strlen(word) == 2);
    }
    return i;
}

/* The launcher cannot add --no-kill to an sbatch that reads stdin, so set its variable instead. */
void launcher_init(void)
{
    char program[PATH_MAX];

    set_no_kill = spank_context() == S_CTX_ALLOCATOR && guess_script() == argument_count &&
                  srun_argv_has_prefix("--mesh-spares", argument_count) &&
                  !srun_argv_has_prefix("--mesh-spares=0", argument_count) &&
                  !getenv("SBATCH_NO_KILL") && strcmp(own_command(program), "sbatch") == 0;
    if (set_no_kill)
        setenv("SBATCH_NO_KILL", "set", 1);
}

/* Runs `smesh-launcher advise`. If that times out, the job is submitted unchecked. */
static int run_advise(char *const *argv)
{
    struct text advice = {0};
    int status = spawn_capture(argv, true, ADVICE_TIMEOUT, ADVICE_MAX, &advice);
    int cause = errno;

    fputs(text_string(&advice), stderr);
    text_clear(&advice);
    if (status > 0)
        exit(1);
    if (status < 0 && cause == ETIMEDOUT)
        slurm_info("mesh: the --mesh options were not checked: slurmctld is slow to answer");
    errno = cause;
    return status < 0 && cause != ETIMEDOUT ? -1 : 0;
}

static void run_launcher(const struct settings *settings)
{
    char program[PATH_MAX];
    const char *command_name = own_command(program);
    bool advise = script_is_on_stdin(command_name);
    char **argv = calloc(LEADING_WORDS + (size_t)argument_count + 1, sizeof(*argv));
    struct text encoded = {0};
    char command[16];
    int result = -1;

    settings_encode(settings, &encoded);
    snprintf(command, sizeof(command), "%d", optind);
    if (argv && !encoded.failed) {
        const char *leading[LEADING_WORDS] = {LAUNCHER, advise ? "advise" : command_name, program,
                                              command, text_string(&encoded)};

        memcpy(argv, leading, sizeof(leading));
        memcpy(argv + LEADING_WORDS, arguments, (size_t)argument_count * sizeof(*argv));
        result = advise ? run_advise(argv) : execv(LAUNCHER, argv);
    }
    if (result < 0)
        options_refuse("mesh: cannot run %s: %m; check with `smesh doctor`", LAUNCHER);
    text_clear(&encoded);
    free(argv);
}

static void mark_no_kill(void)
{
    bool off = srun_argv_has_prefix("--no-kill=", optind) || srun_argv_has_prefix("-koff", optind);

    if (!off && (set_no_kill || srun_argv_has_prefix("--no-kill", optind) ||
                 srun_argv_has_prefix("-k", optind)))
        setenv(ENV_NO_KILL, "1", 1);
    else
        unsetenv(ENV_NO_KILL);
    if (set_no_kill)
        unsetenv("SBATCH_NO_KILL");
}

/* sbatch ignores a ":" among its script's arguments. */
static bool is_heterogeneous(void)
{
    if (spank_context() == S_CTX_LOCAL)
        return srun_argv_is_heterogeneous();
    return optind < argument_count && strcmp(arguments[optind], ":") == 0;
}

/* The setting that needs the launcher, preferring the command's own flags; or SETTING_COUNT. */
static enum setting reason_for(const struct settings *settings)
{
    bool step = spank_context() == S_CTX_LOCAL;
    const bool needs[SETTING_COUNT] = {
        [SETTING_ON_FAILURE] = step && settings_policy(settings, SETTING_ON_FAILURE)->restarts,
        [SETTING_ON_HANG] = step && settings_policy(settings, SETTING_ON_HANG)->restarts,
        [SETTING_SPARES] = settings_number(settings, SETTING_SPARES) > 0,
        [SETTING_BUNDLES] = settings_text(settings, SETTING_BUNDLES),
        [SETTING_LEASE] = step && settings_text(settings, SETTING_LEASE),
    };
    enum setting reason = SETTING_COUNT;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (needs[setting] &&
            (reason == SETTING_COUNT || settings->origin[setting] > settings->origin[reason]))
            reason = setting;
    }
    return reason;
}

/* An inherited option must not break a script, so only the command's own flag is an error. */
static void refuse_hetjob(const struct settings *settings, enum setting reason)
{
    const char *flag = setting_info(reason)->flag;

    if (settings->origin[reason] >= ORIGIN_FLAG)
        options_refuse(
            "--%s does not work with components joined by \":\": describe the roles with "
            "--mesh-bundles alone",
            flag);
    slurm_info("mesh: --%s does not apply to a heterogeneous command line%s", flag,
               reason == SETTING_ON_FAILURE || reason == SETTING_ON_HANG
                   ? ", which is aborted instead"
                   : "");
}

void launcher_exec_if_needed(const struct settings *settings, bool is_mesh)
{
    static bool decided; /* this hook runs once for each heterogeneous component */
    enum setting reason = reason_for(settings);

    decided = decided || getenv(ENV_LAUNCHER_DONE) || getenv(ENV_LAUNCH);
    unsetenv(ENV_LAUNCHER_DONE);
    if (spank_context() == S_CTX_ALLOCATOR)
        mark_no_kill();
    if (decided || !is_mesh || reason == SETTING_COUNT)
        return;
    decided = true;
    if (is_heterogeneous())
        refuse_hetjob(settings, reason);
    else
        run_launcher(settings);
}

static int descriptor_in(const char *name)
{
    const char *text = getenv(name);
    int64_t fd;

    return text && count_parse(text, 0, INT_MAX, &fd, NULL) == 0 ? (int)fd : -1;
}

/* After the _exit, srun's own clean-up process releases the allocation. */
void launcher_step_granted(void)
{
    int granted = descriptor_in(ENV_GRANTED);
    int hold_socket = descriptor_in(ENV_HOLD_SOCKET);
    char byte;

    unsetenv(ENV_GRANTED);
    if (granted >= 0) {
        eventfd_write(granted, 1);
        close(granted);
    }
    if (hold_socket < 0)
        return;
    for (char **variable = environ; *variable; variable++)
        file_write_all(hold_socket, *variable, strlen(*variable) + 1);
    file_write_all(hold_socket, "", 1);
    TEMP_FAILURE_RETRY(read(hold_socket, &byte, 1));
    _exit(1);
}

/* An srun inside the rank would inherit the launcher's distribution without its list of nodes. */
static void unset_distribution(spank_t spank)
{
    const char *distribution = step_env_find(spank, "SLURM_DISTRIBUTION");

    if (distribution && strcmp(distribution, "arbitrary") == 0 &&
        step_env_find(spank, ENV_LAUNCH) && !step_env_find(spank, "SLURM_HOSTFILE")) {
        spank_unsetenv(spank, "SLURM_DISTRIBUTION");
        spank_unsetenv(spank, "SLURM_ARBITRARY_NODELIST");
    }
}

void launcher_set_variables(spank_t spank)
{
    char *list = step_env_copy(spank, ENV_RANK_VARIABLES);

    spank_unsetenv(spank, ENV_GRANTED);
    spank_unsetenv(spank, ENV_RANK_VARIABLES);
    for (char *rest = list, *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");

        if (value)
            spank_setenv(spank, name, value, 1);
        else if (*name)
            spank_unsetenv(spank, name);
    }
    free(list);
    unset_distribution(spank);
}
