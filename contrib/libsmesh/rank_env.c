/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/rank_env.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "contrib/libsmesh/last_error.h"
#include "contrib/libsmesh/smesh.h"

/* The variables in which launchers give the rank and the number of ranks. SLURM_NTASKS is left out:
 * a batch script has it too, and a program that the script runs directly is alone. */
static const struct launcher {
    const char *rank;
    const char *size;
} launchers[] = {
    {"MESH_RANK", "MESH_RANK_COUNT"}, /* set only if the user has set MESH_SIZE */
    {"MESH_RANK", "MESH_SIZE"},
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static struct rank_env cached;

static bool differs(const char *variable, const char *value, size_t length)
{
    const char *text = getenv(variable);

    return text && (strlen(text) != length || strncmp(text, value, length) != 0);
}

/* A launcher may have carried a rank's whole environment into another job or step. */
static bool is_in_another_step(void)
{
    const char *job = getenv("MESH_STEP");
    const char *dot = job ? strchr(job, '.') : NULL;

    return dot && (differs("SLURM_JOB_ID", job, (size_t)(dot - job)) ||
                   differs("SLURM_STEP_ID", dot + 1, strlen(dot + 1)));
}

static const char *read_text(const char *variable)
{
    const char *text = getenv(variable);
    bool is_ours = starts_with(variable, "MESH_") || strcmp(variable, "NOTIFY_SOCKET") == 0;

    return text && !(is_ours && is_in_another_step()) ? text : "";
}

/* -1 unless the variable holds a number from 0 to `most`. */
static int64_t read_number(const char *variable, int64_t most)
{
    int64_t number = -1;

    count_parse(read_text(variable), 0, most, &number, NULL);
    return number;
}

static void read_address(const char *variable, struct address *address)
{
    const char *text = read_text(variable);
    size_t length = strlen(text);

    if ((text[0] != '@' && text[0] != '/') || length >= sizeof(address->name.sun_path))
        return;
    address->name.sun_family = AF_UNIX;
    memcpy(address->name.sun_path, text, length + 1);
    if (text[0] == '@')
        address->name.sun_path[0] = '\0';
    address->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

static void read_rank_and_size(void)
{
    cached.size = 1;
    for (size_t i = 0; i < sizeof(launchers) / sizeof(launchers[0]); i++) {
        int64_t size = read_number(launchers[i].size, INT_MAX);
        int64_t rank = read_number(launchers[i].rank, INT_MAX);

        if (rank >= 0 && rank < size) {
            cached.rank = (int)rank;
            cached.size = (int)size;
            cached.launcher = launchers[i].size;
            return;
        }
    }
}

static void read_environment(void)
{
    int64_t attempt = read_number("MESH_ATTEMPT", INT_MAX);
    int64_t watchdog = read_number("WATCHDOG_USEC", DURATION_MAX);

    read_rank_and_size();
    cached.attempt = attempt > 0 ? (int)attempt : 0;
    cached.watchdog = watchdog > 0 ? watchdog : 0;
    cached.respawns = strcmp(read_text("MESH_ON_FAILURE"), "respawn") == 0;
    snprintf(cached.role, sizeof(cached.role), "%s", read_text("MESH_ROLE"));
    sanitize_string(cached.run, sizeof(cached.run), read_text("MESH_RUN"));
    read_address("MESH_AGENT", &cached.agent);
    read_address("NOTIFY_SOCKET", &cached.notify);
}

const struct rank_env *rank_env(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_environment);
    return &cached;
}

int rank_env_check_collectives(void)
{
    const struct rank_env *env = rank_env();

    if (env->size == 1)
        return 0;
    if (!env->agent.length)
        return FAIL(ENOTSUP,
                    "these %d tasks (%s) are not a tracked mesh, so they cannot agree: start them "
                    "with srun --mesh",
                    env->size, env->launcher);
    if (env->respawns)
        return FAIL(ENOTSUP, "under --mesh-on-failure=respawn a rank starts again alone, so ranks "
                             "cannot agree: use --mesh-on-failure=restart");
    return 0;
}

int smesh_rank(void)
{
    return rank_env()->rank;
}

int smesh_size(void)
{
    return rank_env()->size;
}

int smesh_attempt(void)
{
    return rank_env()->attempt;
}

const char *smesh_role(void)
{
    return rank_env()->role;
}

int smesh_coordinate(const char *dimension)
{
    char variable[128];

    snprintf(variable, sizeof(variable), "MESH_COORD_%s", dimension ? dimension : "");
    for (char *letter = variable; *letter; letter++) {
        if (*letter >= 'a' && *letter <= 'z')
            *letter += 'A' - 'a';
    }

    int64_t coordinate = read_number(variable, INT_MAX);

    if (coordinate < 0)
        return FAIL(ENOENT, "the mesh has no dimension '%s': name it in --mesh-shape",
                    SANITIZED(dimension, 64));
    return (int)coordinate;
}
