/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/variables.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options/shape.h"
#include "common/wire/ports.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/environment.h"
#include "plugin/spank/hints.h"
#include "plugin/spank/joint.h"
#include "plugin/spank/local_rank.h"
#include "plugin/spank/parts.h"

/* "NAME=VALUE " for each variable that we have set and that a user might have set too. */
#define ENV_ADDED "MESH_ADDED"

enum ownership {
    OURS,     /* variables_drop_inherited knows it by name */
    IF_UNSET, /* the user's value stands */
    REPLACE,
};

/* Those that end in "_" are prefixes. */
static const char *const our_names[] = {
    "MESH_STEP",      "MESH_RANK",   "MESH_RANK_COUNT", "MESH_ATTEMPT", "MESH_ON_FAILURE",
    "MESH_RUN",       "MESH_AGENT",  "MESH_CPUS",       "MESH_ROLE",    "MESH_ROLE_RANK",
    "MESH_ROLE_SIZE", "MESH_COORD_", "MESH_HOSTS_",     ENV_ADDED};

static void note_added(spank_t spank, const char *name, const char *value)
{
    char *earlier = environment_copy(spank, ENV_ADDED);
    struct text added = {0};

    text_add(&added, "%s%s=%s ", earlier ? earlier : "", name, value);
    spank_setenv(spank, ENV_ADDED, text_string(&added), 1);
    text_clear(&added);
    free(earlier);
}

/* Returns whether the variable now has our value. */
__attribute__((format(printf, 4, 5))) static bool set(spank_t spank, enum ownership ownership,
                                                      const char *name, const char *format, ...)
{
    char value[512];
    va_list args;

    va_start(args, format);
    vsnprintf(value, sizeof(value), format, args);
    va_end(args);
    if ((ownership == IF_UNSET && environment_has(spank, name)) ||
        !environment_set(spank, name, value))
        return false;
    if (ownership != OURS)
        note_added(spank, name, value);
    return true;
}

static bool wants_torch(const struct board *board, const struct settings *settings)
{
    return !board->passive && settings_number(settings, SETTING_ENV) == RANK_ENV_TORCH;
}

/* The first name in a host list such as "n[08-11],m1", for when its address is not known. */
static void set_master_by_name(spank_t spank)
{
    char list[4096];

    if (spank_getenv(spank, "SLURM_STEP_NODELIST", list, sizeof(list)) != ESPANK_SUCCESS)
        return;

    size_t stem = strcspn(list, "[,");
    const char *number = list[stem] == '[' ? list + stem + 1 : "";

    set(spank, IF_UNSET, "MASTER_ADDR", "%.*s%.*s", (int)stem, list,
        (int)strspn(number, "0123456789"), number);
}

static bool port_is_taken(uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));

    bool taken = bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 && errno == EADDRINUSE;

    close(fd);
    return taken;
}

/* libsmesh compares it with the same two variables, which differ between heterogeneous components.
 */
static void set_step(spank_t spank)
{
    char job[16] = "";
    char step[16] = "";

    spank_getenv(spank, "SLURM_JOB_ID", job, sizeof(job));
    spank_getenv(spank, "SLURM_STEP_ID", step, sizeof(step));
    set(spank, OURS, "MESH_STEP", "%s.%s", job, step);
}

static void set_rank(spank_t spank, const struct board *board, uint32_t rank, uint32_t local)
{
    set_step(spank);
    set(spank, OURS, "MESH_RANK", "%u", rank);
    if (*board->sockets && !board->passive) {
        set(spank, OURS, "MESH_AGENT", "@%s", board->sockets);
        set(spank, OURS, "NOTIFY_SOCKET", "@%s/%u", board->sockets, local);
    }
}

static void set_torch_for_step(spank_t spank, struct board *board)
{
    const struct ticket *ticket = &board->ticket;
    uint16_t port = ports_master(&ticket->identity, ticket->step);

    local_rank_prepare(board->slot_count);
    set(spank, IF_UNSET, "WORLD_SIZE", "%u", board->size);
    set(spank, IF_UNSET, "LOCAL_WORLD_SIZE", "%u", board->slot_count);
    set(spank, IF_UNSET, "GROUP_RANK", "%u", board->node_index);
    if (*ticket->master)
        set(spank, IF_UNSET, "MASTER_ADDR", "%s", ticket->master);
    else
        set_master_by_name(spank);
    if (set(spank, IF_UNSET, "MASTER_PORT", "%u", port) && board->slots[0].rank == 0 &&
        port_is_taken(port))
        board->port_taken = port;
}

void variables_set_for_step(spank_t spank, struct board *board, const struct settings *settings)
{
    const struct ticket *ticket = &board->ticket;

    /* The longest values, which each task then overwrites cheaply. */
    set_rank(spank, board, board->size, board->slot_count);
    /* Simulations have meshes of their own, and scripts that pass on their names and sizes. */
    set(spank, IF_UNSET, "MESH_NAME", "%s", ticket->name);
    if (!set(spank, IF_UNSET, "MESH_SIZE", "%u", board->size))
        set(spank, OURS, "MESH_RANK_COUNT", "%u", board->size);
    set(spank, OURS, "MESH_ATTEMPT", "%u", ticket->attempt);
    set(spank, OURS, "MESH_ON_FAILURE", "%s", settings_policy(settings, SETTING_ON_FAILURE)->name);
    if (*ticket->token)
        set(spank, OURS, "MESH_RUN", "%s", ticket->token);
    else
        set(spank, OURS, "MESH_RUN", "%u.%u", ticket->identity.job, ticket->step);
    if (wants_torch(board, settings))
        set_torch_for_step(spank, board);
    /* Each task would otherwise take a copy of the buffer that spank_setenv has used and freed. */
    malloc_trim(0);
}

static void set_coordinates(spank_t spank, const char *text, uint32_t size, uint32_t rank)
{
    struct shape shape;

    if (!text || shape_fit(&shape, text, size, NULL) < 0)
        return;
    for (size_t i = 0; i < shape.count; i++) {
        char name[64];

        snprintf(name, sizeof(name), "MESH_COORD_%s", shape.dimensions[i].name);
        for (char *c = name; *c; c++)
            *c = (char)toupper((unsigned char)*c);
        set(spank, OURS, name, "%u", shape_coordinate(&shape, rank, i));
    }
}

void variables_set_for_rank(spank_t spank, const struct board *board,
                            const struct settings *settings, uint32_t local, bool served)
{
    uint32_t rank = board->slots[local].rank;
    int64_t watchdog = settings_number(settings, SETTING_WATCHDOG);

    set_rank(spank, board, rank, local);
    set_coordinates(spank, settings_text(settings, SETTING_SHAPE), board->size, rank);
    if (wants_torch(board, settings)) {
        set(spank, IF_UNSET, "RANK", "%u", rank);
        set(spank, IF_UNSET, "LOCAL_RANK", "%u", local_rank_choose(spank, local));
    }
    if (!served)
        return;
    spank_unsetenv(spank, "WATCHDOG_PID");
    if (watchdog)
        set(spank, REPLACE, "WATCHDOG_USEC", "%" PRId64, watchdog);
}

void variables_end_forking(spank_t spank)
{
    if (environment_has(spank, "MESH_AGENT"))
        spank_unsetenv(spank, "NOTIFY_SOCKET");
    spank_unsetenv(spank, "MESH_AGENT");
    spank_unsetenv(spank, "MESH_RANK");
}

void variables_hide_ours(spank_t spank)
{
    static const char *const names[] = {ENV_SETTINGS, ENV_SITE,   ENV_TICKET, ENV_LAUNCH,
                                        ENV_PASSIVE,  ENV_JOINED, ENV_PARTS,  ENV_WARNED};

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        spank_unsetenv(spank, names[i]);
}

static bool is_ours(const char *name)
{
    for (size_t i = 0; i < sizeof(our_names) / sizeof(*our_names); i++) {
        size_t length = strlen(our_names[i]);

        if (strncmp(name, our_names[i], length) == 0 && (!name[length] || name[length - 1] == '_'))
            return true;
    }
    return false;
}

/* A value that the rank has changed is its own. */
static void drop_added(void)
{
    const char *list = getenv(ENV_ADDED);
    char *copy = list ? strdup(list) : NULL;

    for (char *rest = copy, *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        const char *now = getenv(name);

        if (value && now && strcmp(now, value) == 0)
            unsetenv(name);
    }
    free(copy);
}

static void drop_notify_socket(void)
{
    const char *agent = getenv("MESH_AGENT");
    const char *socket = getenv("NOTIFY_SOCKET");

    if (agent && socket && strncmp(socket, agent, strlen(agent)) == 0)
        unsetenv("NOTIFY_SOCKET");
}

void variables_drop_inherited(void)
{
    if (!getenv("MESH_STEP") || !getenv("MESH_RUN"))
        return;
    drop_added();
    drop_notify_socket();
    for (size_t i = 0; environ[i];) {
        const char *entry = environ[i];
        char name[128];

        snprintf(name, sizeof(name), "%.*s", (int)strcspn(entry, "="), entry);
        if (is_ours(name))
            unsetenv(name);
        /* unsetenv closes the gap in place. */
        i += environ[i] == entry;
    }
}
