/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/hints.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/spawn.h"
#include "common/record/state.h"
#include "common/scheduler/hint.h"
#include "common/scheduler/hostnames.h"
#include "paths.h"
#include "plugin/spank/arguments.h"

#define ADVISER MESH_LIBEXECDIR "/smesh-adviser"

/* The pid of the command that has warned, so that it stays quiet when the launcher runs it again.
 */
#define ENV_WARNED "SLURM_MESH_WARNED"

void hints_early(void)
{
    if (spank_context() == S_CTX_LOCAL && getenv("SLURM_SPANK_" HINT_BUNDLES))
        unsetenv("SLURM_GPUS");
}

/* The adviser may call libslurm, as this plugin may not. Keeps the start of what it prints. */
static void ask_adviser(const char *question, char *answer, size_t size)
{
    size_t length = 0;
    int ends[2];

    *answer = '\0';
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;

    pid_t pid = spawn_program(&(struct spawn){.path = ADVISER,
                                              .argv = (char *[]){ADVISER, (char *)question, NULL},
                                              .envp = environ,
                                              .fds = (int[]){-1, ends[1], -1},
                                              .fd_count = 3});

    close(ends[1]);
    while (length < size - 1) {
        ssize_t count = read(ends[0], answer + length, size - 1 - length);

        if (count > 0)
            length += (size_t)count;
        else if (count == 0 || errno != EINTR)
            break;
    }
    answer[length] = '\0';
    close(ends[0]);
    if (pid > 0)
        waitpid(pid, NULL, 0);
}

static bool has_warned(void)
{
    const char *text = getenv(ENV_WARNED);
    long pid = text ? strtol(text, NULL, 10) : -1;

    return pid == getpid() || pid == getppid();
}

static void warn_if_unheard(enum setting setting, const char *question, bool *warned)
{
    char lack[256];

    ask_adviser(question, lack, sizeof(lack));
    if (!*lack)
        return;
    slurm_spank_log("mesh: --%s has no effect here: %s", setting_info(setting)->flag, lack);
    *warned = true;
}

static void warn(const struct settings *settings)
{
    bool warned = false;
    char pid[16];

    if (has_warned())
        return;
    if (settings->origin[SETTING_TTL] > ORIGIN_SITE && settings_number(settings, SETTING_TTL))
        warn_if_unheard(SETTING_TTL, "reclaim", &warned);
    if (settings->origin[SETTING_AVOID] > ORIGIN_SITE && *settings->text[SETTING_AVOID])
        warn_if_unheard(SETTING_AVOID, "avoid", &warned);
    snprintf(pid, sizeof(pid), "%d", (int)getpid());
    if (warned)
        setenv(ENV_WARNED, pid, 1);
}

/* On any cluster, since only libslurm knows this one's name. It spares most jobs the adviser. */
static bool may_have_suspects(const struct site *site)
{
    struct path root;
    struct text pattern = {0};
    glob_t files;

    if (state_folder(&root, site->state_dir, "", false, NULL) < 0)
        return false;
    for (const char *c = root.text; *c; c++)
        text_add(&pattern, *c == '/' ? "%c" : "\\%c", *c);
    text_add(&pattern, "*/suspects");

    bool found = glob(text_string(&pattern), GLOB_NOSORT, NULL, &files) == 0;

    if (found)
        globfree(&files);
    text_clear(&pattern);
    return found;
}

/* An srun takes up the hints of the job in whose environment it runs, so none is left as it was. */
static void pass(spank_t spank, const char *name, const char *value)
{
    if (value && *value)
        spank_job_control_setenv(spank, name, value, 1);
    else
        spank_job_control_unsetenv(spank, name);
}

int hints_submit(spank_t spank, const struct settings *settings, const struct site *site,
                 bool is_mesh)
{
    static char suspects[HINT_MAX];
    const char *avoid = settings_text(settings, SETTING_AVOID);
    const char *bundles = getenv(ENV_BUNDLES_HINT);
    struct error error;

    if (spank_context() == S_CTX_LOCAL && !arguments_make_job())
        return 0;
    if (avoid && hostnames_check(avoid, &error) < 0) {
        slurm_error("--mesh-avoid=%s", error.text);
        return -1;
    }
    if (!avoid && is_mesh && may_have_suspects(site)) {
        ask_adviser("suspects", suspects, sizeof(suspects));
        avoid = hostnames_check(suspects, NULL) == 0 ? suspects : NULL;
    }
    warn(settings);
    pass(spank, HINT_AVOID, avoid);
    pass(spank, HINT_TTL,
         settings_number(settings, SETTING_TTL) ? settings->text[SETTING_TTL] : "");
    pass(spank, HINT_RESOURCES, bundles ? settings_text(settings, SETTING_RESOURCES) : NULL);
    pass(spank, HINT_BUNDLES, bundles);
    unsetenv(ENV_BUNDLES_HINT);
    return 0;
}
