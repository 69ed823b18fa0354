/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/relaunch.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/os/spawn.h"
#include "common/text/units.h"
#include "plugin/proto/launcher.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/arguments.h"
#include "plugin/spank/environment.h"

#define LEADING_WORDS 5
#define ADVICE_TIMEOUT (8 * SECOND)
#define ADVICE_MAX 16384

static char **arguments;
static int argument_count;
static bool lent_no_kill;

/* Also fills in the program's path. */
static const char *own_tool(char program[PATH_MAX])
{
    ssize_t length = readlink("/proc/self/exe", program, PATH_MAX - 1);

    program[length < 0 ? 0 : length] = '\0';
    if (spank_context() == S_CTX_LOCAL)
        return "srun";
    return strstr(basename(program), "salloc") ? "salloc" : "sbatch";
}

static bool script_is_on_stdin(const char *tool)
{
    if (strcmp(tool, "sbatch") != 0)
        return false;
    if (optind >= argument_count)
        return !arguments_mention("--wr", argument_count);
    return strncmp(arguments[optind], "/dev/stdin", 10) == 0 ||
           strncmp(arguments[optind], "/dev/fd/", 8) == 0;
}

/* Before Slurm has parsed the line, this is the first word that surely is no option's value. */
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

/* For the sbatch that cannot be run again, a variable that is set this early is the only way. */
void relaunch_early(spank_t spank)
{
    char program[PATH_MAX];

    arguments = arguments_all(&argument_count);
    lent_no_kill = spank_context() == S_CTX_ALLOCATOR && guess_script() == argument_count &&
                   arguments_mention("--mesh-spares", argument_count) &&
                   !arguments_mention("--mesh-spares=0", argument_count) &&
                   !getenv("SBATCH_NO_KILL") && strcmp(own_tool(program), "sbatch") == 0;
    if (lent_no_kill)
        setenv("SBATCH_NO_KILL", "set", 1);
}

/* Advice that is late is done without: the job is submitted as it was asked for. */
static int ask_advice(char *const *argv)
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

static int hand_over(const struct settings *settings)
{
    char program[PATH_MAX];
    const char *tool = own_tool(program);
    bool advise = script_is_on_stdin(tool);
    char **argv = calloc(LEADING_WORDS + (size_t)argument_count + 1, sizeof(*argv));
    struct text encoded = {0};
    char command[16];
    int result = -1;

    settings_encode(settings, &encoded);
    snprintf(command, sizeof(command), "%d", optind);
    if (argv && !encoded.failed) {
        const char *leading[LEADING_WORDS] = {LAUNCHER, advise ? "advise" : tool, program, command,
                                              text_string(&encoded)};

        memcpy(argv, leading, sizeof(leading));
        memcpy(argv + LEADING_WORDS, arguments, (size_t)argument_count * sizeof(*argv));
        result = advise ? ask_advice(argv) : execv(LAUNCHER, argv);
    }
    if (result < 0)
        slurm_error("mesh: cannot run %s: %s; check with `smesh doctor`", LAUNCHER,
                    strerror(errno));
    text_clear(&encoded);
    free(argv);
    return result;
}

static void mark_no_kill(void)
{
    bool off = arguments_mention("--no-kill=", optind) || arguments_mention("-koff", optind);

    if (!off &&
        (lent_no_kill || arguments_mention("--no-kill", optind) || arguments_mention("-k", optind)))
        setenv(ENV_NO_KILL, "1", 1);
    else
        unsetenv(ENV_NO_KILL);
    if (lent_no_kill)
        unsetenv("SBATCH_NO_KILL");
}

/* sbatch gives its script's arguments no meaning. */
static bool is_heterogeneous(void)
{
    if (spank_context() == S_CTX_LOCAL)
        return arguments_are_heterogeneous();
    return optind < argument_count && strcmp(arguments[optind], ":") == 0;
}

/* The setting that needs the launcher, the user's own flag before others; or SETTING_COUNT. */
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

/* Inheriting must not break a script, so only the command's own flag is refused. */
static int decline(const struct settings *settings, enum setting reason)
{
    const char *flag = setting_info(reason)->flag;

    if (settings->origin[reason] < ORIGIN_FLAG) {
        slurm_info("mesh: --%s does not apply to a heterogeneous command line%s", flag,
                   reason == SETTING_ON_FAILURE || reason == SETTING_ON_HANG
                       ? ", which is aborted instead"
                       : "");
        return 0;
    }
    slurm_error("--%s does not work with components joined by \":\": describe the roles with "
                "--mesh-bundles alone",
                flag);
    return -1;
}

int relaunch_if_needed(spank_t spank, const struct settings *settings, bool is_mesh)
{
    static bool settled; /* this hook runs once for each heterogeneous component */
    enum setting reason = reason_for(settings);

    settled = settled || getenv(ENV_HANDED_BACK) || getenv(ENV_LAUNCH);
    unsetenv(ENV_HANDED_BACK);
    if (spank_context() == S_CTX_ALLOCATOR)
        mark_no_kill();
    if (settled || !is_mesh || reason == SETTING_COUNT)
        return 0;
    settled = true;
    return is_heterogeneous() ? decline(settings, reason) : hand_over(settings);
}

static int descriptor_in(const char *name)
{
    const char *text = getenv(name);
    int64_t fd;

    return text && count_parse(text, 0, INT_MAX, &fd, NULL) == 0 ? (int)fd : -1;
}

static void tell_granted(void)
{
    int fd = descriptor_in(ENV_GRANTED);

    unsetenv(ENV_GRANTED);
    if (fd < 0)
        return;
    eventfd_write(fd, 1);
    close(fd);
}

/* When it exits without having finished, srun's own clean-up process gives up the job. */
void relaunch_park(spank_t spank)
{
    int fd = descriptor_in(ENV_HOLDER);
    char byte;

    tell_granted();
    if (fd < 0)
        return;
    for (char **variable = environ; *variable; variable++)
        file_write_all(fd, *variable, strlen(*variable) + 1);
    file_write_all(fd, "", 1);
    while (read(fd, &byte, 1) < 0 && errno == EINTR)
        ;
    _exit(1);
}

void relaunch_set_variables(spank_t spank)
{
    char *list = environment_copy(spank, ENV_RANK_VARIABLES);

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
}
