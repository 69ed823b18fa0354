/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/variables.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options/shape.h"
#include "common/wire/ports.h"
#include "plugin/spank/environment.h"
#include "plugin/spank/joint.h"
#include "plugin/spank/parts.h"

enum {
    KEEP,
    OVERWRITE
};

__attribute__((format(printf, 4, 5))) static bool set(spank_t spank, int mode, const char *name,
                                                      const char *format, ...)
{
    char value[512];
    va_list args;

    va_start(args, format);
    vsnprintf(value, sizeof(value), format, args);
    va_end(args);
    return spank_setenv(spank, name, value, mode) == ESPANK_SUCCESS;
}

static bool wants_torch(const struct board *board, const struct settings *settings)
{
    return !board->passive && settings_number(settings, SETTING_ENV) == RANK_ENV_TORCH;
}

static void forget_coordinates(spank_t spank)
{
    char **variables = NULL;

    spank_get_item(spank, S_JOB_ENV, &variables);
    for (size_t i = 0; variables && variables[i]; i++) {
        char name[64];

        snprintf(name, sizeof(name), "%.*s", (int)strcspn(variables[i], "="), variables[i]);
        /* Slurm closes the gap in place, so the same index is looked at again. */
        if (strncmp(name, "MESH_COORD_", strlen("MESH_COORD_")) == 0 &&
            environment_has(spank, name) && spank_unsetenv(spank, name) == ESPANK_SUCCESS)
            i--;
    }
}

/* An srun inside a rank inherits the outer mesh's variables, which its user did not set. */
static void forget_outer_mesh(spank_t spank)
{
    static const char *const names[] = {
        "RANK",           "WORLD_SIZE",    "LOCAL_RANK", "LOCAL_WORLD_SIZE",
        "GROUP_RANK",     "MASTER_ADDR",   "MESH_ROLE",  "MESH_ROLE_RANK",
        "MESH_ROLE_SIZE", "WATCHDOG_USEC", "MESH_AGENT", "MESH_CPUS"};
    char port[8];

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        spank_unsetenv(spank, names[i]);
    if (spank_getenv(spank, "MASTER_PORT", port, sizeof(port)) == ESPANK_SUCCESS &&
        ports_is_master(strtol(port, NULL, 10)))
        spank_unsetenv(spank, "MASTER_PORT");
    forget_coordinates(spank);
}

/* The first name in a host list such as "n[08-11],m1", for when its address is not known. */
static void set_master_by_name(spank_t spank)
{
    char list[4096];

    if (spank_getenv(spank, "SLURM_STEP_NODELIST", list, sizeof(list)) != ESPANK_SUCCESS)
        return;

    size_t stem = strcspn(list, "[,");
    const char *number = list[stem] == '[' ? list + stem + 1 : "";

    set(spank, KEEP, "MASTER_ADDR", "%.*s%.*s", (int)stem, list, (int)strspn(number, "0123456789"),
        number);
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

void variables_set_for_step(spank_t spank, struct board *board, const struct settings *settings)
{
    const struct ticket *ticket = &board->ticket;
    uint16_t port = ports_master(&ticket->identity, ticket->step);

    if (environment_has(spank, "MESH_RANK"))
        forget_outer_mesh(spank);
    set(spank, OVERWRITE, "MESH_NAME", "%s", ticket->name);
    set(spank, OVERWRITE, "MESH_SIZE", "%u", board->size);
    set(spank, OVERWRITE, "MESH_ATTEMPT", "%u", ticket->attempt);
    set(spank, OVERWRITE, "MESH_ON_FAILURE", "%s",
        settings_policy_name(settings_number(settings, SETTING_ON_FAILURE)));
    if (*ticket->token)
        set(spank, OVERWRITE, "MESH_RUN", "%s", ticket->token);
    else
        set(spank, OVERWRITE, "MESH_RUN", "%u.%u", ticket->identity.job, ticket->step);
    if (!wants_torch(board, settings))
        return;
    set(spank, KEEP, "WORLD_SIZE", "%u", board->size);
    set(spank, KEEP, "LOCAL_WORLD_SIZE", "%u", board->slot_count);
    set(spank, KEEP, "GROUP_RANK", "%u", board->node_index);
    if (*ticket->master)
        set(spank, KEEP, "MASTER_ADDR", "%s", ticket->master);
    else
        set_master_by_name(spank);
    if (set(spank, KEEP, "MASTER_PORT", "%u", port) && board->slots[0].rank == 0 &&
        port_is_taken(port))
        board->port_taken = port;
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
        set(spank, OVERWRITE, name, "%u", shape_coordinate(&shape, rank, i));
    }
}

void variables_set_for_rank(spank_t spank, const struct board *board,
                            const struct settings *settings, uint32_t local, bool served)
{
    uint32_t rank = board->slots[local].rank;
    int64_t watchdog = settings_number(settings, SETTING_WATCHDOG);

    set(spank, OVERWRITE, "MESH_RANK", "%u", rank);
    set_coordinates(spank, settings_text(settings, SETTING_SHAPE), board->size, rank);
    if (wants_torch(board, settings)) {
        set(spank, KEEP, "RANK", "%u", rank);
        set(spank, KEEP, "LOCAL_RANK", "%u", local);
    }
    if (!served)
        return;
    set(spank, OVERWRITE, "MESH_AGENT", "@%s", board->sockets);
    set(spank, OVERWRITE, "NOTIFY_SOCKET", "@%s/%u", board->sockets, local);
    spank_unsetenv(spank, "WATCHDOG_PID");
    if (watchdog)
        set(spank, OVERWRITE, "WATCHDOG_USEC", "%" PRId64, watchdog);
}

void variables_hide_ours(spank_t spank)
{
    static const char *const names[] = {ENV_SETTINGS, ENV_SITE,   ENV_TICKET, ENV_LAUNCH,
                                        ENV_PASSIVE,  ENV_JOINED, ENV_PARTS};

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        spank_unsetenv(spank, names[i]);
}
