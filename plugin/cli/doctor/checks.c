/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/checks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/record/state_directory.h"
#include "common/text/prefix.h"
#include "common/wire/credential.h"
#include "paths.h"
#include "plugin/cli/doctor/slurm_command.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/scheduler_features.h"
#include "plugin/slurm/scontrol.h"

#define PAYLOAD "doctor"
#define YAMA_SCOPE "/proc/sys/kernel/yama/ptrace_scope"
#define CURE_STATE                                                                                 \
    "have state_dir= in plugstack.conf name a folder of mode 1777 that all hosts share, or set "   \
    "SMESH_STATE_DIR to a folder of your own"

static void check_plugin_args(struct findings *findings, char *words, struct site *site)
{
    struct error error;

    while (words) {
        if (site_set(site, strsep(&words, " "), &error) < 0)
            findings_add(findings, "plugin", LEVEL_WARNING,
                         "correct that word in plugstack.conf; until then it is ignored", "%s",
                         error.text);
    }
}

bool check_plugin(struct findings *findings, const char *version_line, const char *version,
                  struct site *site)
{
    site_init(site);
    if (!version_line || !(version_line = skip_prefix(version_line, VERSION_PROBE_PREFIX))) {
        findings_add(findings, "plugin", LEVEL_PROBLEM,
                     "put `optional /PATH/TO/spank_mesh.so` in plugstack.conf there. If it has "
                     "that line, build slurm-mesh "
                     "again for this release of Slurm: `srun -v true` there says why it is skipped",
                     "Slurm does not load spank_mesh.so, so srun has no --mesh there and ranks "
                     "there are Unknown");
        findings_add(findings, "state", LEVEL_UNCHECKED, "mend the plugin first",
                     "without the plugin, its state_dir= is not known");
        return false;
    }
    if (strstr(version_line, "\n" VERSION_PROBE_PREFIX))
        findings_add(findings, "plugin", LEVEL_PROBLEM,
                     "keep one line for it in plugstack.conf and the files that it includes",
                     "Slurm loads spank_mesh.so more than once");

    char *line = strndup(version_line, strcspn(version_line, "\n"));
    char *words = line;
    const char *loaded = line ? strsep(&words, " ") : "";

    if (strcmp(loaded, version) == 0)
        findings_add(findings, "plugin", LEVEL_OK, NULL, "Slurm loads version %s", loaded);
    else
        findings_add(findings, "plugin", LEVEL_WARNING,
                     "install one version of slurm-mesh on all hosts",
                     "Slurm loads version %s, but this smesh is %s", loaded, version);
    check_plugin_args(findings, words, site);
    free(line);
    return true;
}

void check_programs(struct findings *findings)
{
    static const char *const names[] = {"agent",    "controller", "helper",
                                        "launcher", "reshard",    "sampler"};
    struct text missing = {0};

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        if (access(path_format("%s/smesh-%s", MESH_LIBEXECDIR, names[i]).text, X_OK) < 0)
            text_add_item(&missing, ", ", "smesh-%s", names[i]);
    }
    if (missing.length)
        findings_add(findings, "programs", LEVEL_PROBLEM,
                     "install slurm-mesh again, so that all users can run them",
                     "cannot run %s in %s", text_string(&missing), MESH_LIBEXECDIR);
    else
        findings_add(findings, "programs", LEVEL_OK, NULL, "all are in %s", MESH_LIBEXECDIR);
    text_clear(&missing);
}

/* Returns 0, or the errno of ptrace. */
static int trace_a_child(void)
{
    pid_t child = fork();

    if (child < 0)
        return errno;
    if (child == 0) {
        sleep(10);
        _exit(0);
    }

    int refusal = ptrace(PTRACE_SEIZE, child, NULL, NULL) == 0 ? 0 : errno;

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return refusal;
}

void check_ptrace(struct findings *findings)
{
    char *text = file_read(YAMA_SCOPE, 16, NULL, NULL);
    long scope = text ? strtol(text, NULL, 10) : 0;
    int refusal = scope < 2 ? trace_a_child() : 0;

    if (scope >= 2)
        findings_add(findings, "ptrace", LEVEL_WARNING,
                     "set the sysctl kernel.yama.ptrace_scope to 0 or 1; leaving 3 takes a reboot",
                     "ptrace_scope is %ld, so users get no stacks of hung ranks", scope);
    else if (refusal)
        findings_add(
            findings, "ptrace", LEVEL_WARNING,
            "allow ptrace in the seccomp, SELinux or AppArmor policy that slurmd runs under",
            "refused (%s), so there are no stacks of hung ranks", strerror(refusal));
    else if (scope == 1)
        findings_add(findings, "ptrace", LEVEL_OK, NULL,
                     "ranks can be sampled, but under ptrace_scope 1 not their children: end "
                     "wrapper scripts with exec");
    else
        findings_add(findings, "ptrace", LEVEL_OK, NULL, "ranks can be sampled");
    free(text);
}

static struct auth_context our_auth(void)
{
    struct auth_context auth = {.identity.uid = getuid()};

    snprintf(auth.munge_socket, sizeof(auth.munge_socket), "%s", conf_munge_socket());
    return auth;
}

char *check_make_credential(struct error *error)
{
    struct auth_context auth = our_auth();

    return credential_make(&auth, PAYLOAD, sizeof(PAYLOAD), error);
}

int check_credential(const char *credential, struct error *error)
{
    struct auth_context auth = our_auth();
    char payload[sizeof(PAYLOAD)];

    return credential_check(&auth, credential, payload, sizeof(payload), error);
}

bool check_munge(struct findings *findings)
{
    struct error error;
    char *credential = check_make_credential(&error);
    bool works = credential && check_credential(credential, &error) == 0;

    if (works)
        findings_add(findings, "munge", LEVEL_OK, NULL, "munged makes and accepts credentials");
    else
        findings_add(
            findings, "munge", LEVEL_PROBLEM,
            "run munged on every host with one key, even if Slurm does without it. A socket that "
            "is not munge's default goes in slurm.conf, as AuthInfo=socket=PATH",
            "jobs run untracked, since a mesh's parts prove to each other who they are with munge "
            "alone (%s)",
            error.text);
    free(credential);
    return works;
}

/* Returns false if it is missing. Do not create it here, or it would belong to this user alone. */
static bool check_site_directory(struct findings *findings, const char *directory)
{
    struct stat status;

    if (stat(directory, &status) < 0) {
        findings_add(findings, "state", LEVEL_PROBLEM, "as root, make it with `mkdir -m 1777`",
                     "cannot use state_dir=%s: %s", directory, strerror(errno));
        return false;
    }
    if (!(status.st_mode & (S_IWOTH | S_IWGRP)))
        findings_add(findings, "state", LEVEL_WARNING,
                     "give it mode 1777, or make a folder in it for each user",
                     "other users cannot make their folders in state_dir=%s", directory);
    else if (!(status.st_mode & S_ISVTX))
        findings_add(findings, "state", LEVEL_WARNING, "give it mode 1777",
                     "users can rename each other's folders in state_dir=%s", directory);
    return true;
}

static int try_writing(const char *directory, struct error *error)
{
    struct path path = path_format("%s/.trial-XXXXXX", directory);
    int fd = mkstemp(path.text);
    int result = fd >= 0 && file_write_all(fd, PAYLOAD, sizeof(PAYLOAD)) == 0 && fsync(fd) == 0
                     ? 0
                     : error_errno(error, "cannot write in %s", directory);

    if (fd >= 0) {
        close(fd);
        unlink(path.text);
    }
    return result;
}

bool check_state(struct findings *findings, const struct site *site, const char *doctor_host,
                 struct path *marker)
{
    const char *own = getenv("SMESH_STATE_DIR");
    struct path directory;
    struct error error;

    if (*site->state_dir && !(own && *own) && !check_site_directory(findings, site->state_dir))
        return false;
    if (state_directory(&directory, site->state_dir, conf_cluster(), true, &error) < 0 ||
        try_writing(directory.text, &error) < 0) {
        findings_add(findings, "state", LEVEL_PROBLEM, CURE_STATE, "no records are kept: %s",
                     error.text);
        return false;
    }
    findings_add(findings, "state", LEVEL_OK, NULL, "records go to %s", directory.text);
    *marker = path_format("%s/.doctor-%s", directory.text, doctor_host);
    return true;
}

static void check_scheduler_features(struct findings *findings, const char *config)
{
    struct scheduler_features features = scheduler_features_load();

    if (features.bundles && features.reclaim)
        findings_add(findings, "scheduler", LEVEL_OK, NULL,
                     "slurmctld places bundles, and reclaims expired leases");
    else if (features.bundles && features.stepmgr)
        findings_add(findings, "scheduler", LEVEL_OK, NULL,
                     "slurmctld places bundles; under enable_stepmgr it cannot see whether a step "
                     "runs, and so reclaims no lease");
    else if (features.bundles)
        findings_add(
            findings, "scheduler", LEVEL_WARNING,
            "set PreemptType=preempt/mesh in slurm.conf, from Slurm 25.05 with PreemptMode=CANCEL, "
            "and restart slurmctld",
            "slurmctld places bundles, but gives no expired lease (--mesh-ttl) to a pending job");
    else if (!scontrol_config_has(config, "PluginDir", "slurm-mesh"))
        findings_add(findings, "scheduler", LEVEL_OK, NULL,
                     "the optional plugins are not in use; without them slurmctld does not place "
                     "bundles, avoid suspect nodes or reclaim leases");
    else if (!scontrol_config_has(config, "SelectType", "select/cons_tres"))
        findings_add(findings, "scheduler", LEVEL_PROBLEM,
                     "set SelectType=select/cons_tres, or take the plugins out of PluginDir",
                     "the plugins are in PluginDir, but work only with select/cons_tres");
    else
        findings_add(
            findings, "scheduler", LEVEL_PROBLEM,
            "put their folder first in PluginDir, build them --with-slurm-source of the very "
            "release that runs, and restart slurmctld; its log says why it passed them over",
            "the plugins are in PluginDir, but slurmctld does not use them");
}

bool check_scheduler(struct findings *findings)
{
    struct error error;
    char *config = slurm_command_run((const char *[]){"scontrol", "show", "config", NULL}, &error);

    if (!config) {
        findings_add(
            findings, "slurm", LEVEL_PROBLEM,
            "mend Slurm until `scontrol ping` says UP; if munge has a problem, start there", "%s",
            error.text);
        findings_add(findings, "scheduler", LEVEL_UNCHECKED, "mend Slurm first",
                     "slurmctld did not answer");
        return false;
    }
    check_scheduler_features(findings, config);
    free(config);
    return true;
}
