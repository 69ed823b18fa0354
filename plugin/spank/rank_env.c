/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/rank_env.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/options/shape.h"
#include "common/os/clock.h"
#include "common/status/rankset.h"
#include "common/text/hostnames.h"
#include "common/text/prefix.h"
#include "common/wire/ports.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/step_env.h"

/* Slurm starts a node's tasks together, so this expires only if another task failed to start. */
#define OTHER_TASK_TIMEOUT (2 * SECOND)

#define NAME_SIZE 64

enum ownership {
    OURS,     /* listed in our_names */
    IF_UNSET, /* the user's value is kept */
    REPLACE,
};

/* A name that ends in "_" is a prefix. */
static const char *const our_names[] = {
    ENV_MESH_STEP,         ENV_MESH_RANK,      ENV_MESH_RANK_COUNT, ENV_MESH_ATTEMPT,
    ENV_MESH_ON_FAILURE,   ENV_MESH_RUN,       ENV_MESH_AGENT,      ENV_MESH_CPUS,
    ENV_MESH_ROLE,         ENV_MESH_ROLE_RANK, ENV_MESH_ROLE_SIZE,  ENV_MESH_COORD_PREFIX,
    ENV_MESH_HOSTS_PREFIX, ENV_MESH_ADDED};

/* Shared by the node's tasks: a hash of the GPUs that each sees, or 0 until it is stored. */
static _Atomic uint64_t *gpu_sets;

static void note_added(spank_t spank, const char *name, const char *value)
{
    const char *earlier = step_env_find(spank, ENV_MESH_ADDED);
    struct text added = {0};

    text_add(&added, "%s%s=%s ", earlier ? earlier : "", name, value);
    spank_setenv(spank, ENV_MESH_ADDED, text_string(&added), 1);
    text_clear(&added);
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
    if ((ownership == IF_UNSET && step_env_has(spank, name)) || !step_env_set(spank, name, value))
        return false;
    if (ownership != OURS)
        note_added(spank, name, value);
    return true;
}

static bool wants_torch(const struct board *board, const struct settings *settings)
{
    return !board->passive && settings_number(settings, SETTING_ENV) == RANK_ENV_TORCH;
}

/* Sets MASTER_ADDR unless it is set, so of several hosts the first one counts. */
static void set_master(const char *host, void *spank)
{
    set(spank, IF_UNSET, "MASTER_ADDR", "%s", host);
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

static void set_rank(spank_t spank, const struct board *board, uint32_t rank, uint32_t local)
{
    char job[16] = "";
    char step[16] = "";

    /* libsmesh compares MESH_STEP with these two, which differ between heterogeneous components. */
    spank_getenv(spank, "SLURM_JOB_ID", job, sizeof(job));
    spank_getenv(spank, "SLURM_STEP_ID", step, sizeof(step));
    set(spank, OURS, ENV_MESH_STEP, "%s.%s", job, step);
    set(spank, OURS, ENV_MESH_RANK, "%u", rank);
    if (*board->sockets && !board->passive) {
        set(spank, OURS, ENV_MESH_AGENT, "@%s", board->sockets);
        set(spank, OURS, ENV_NOTIFY_SOCKET, "@%s/%u", board->sockets, local);
    }
}

/* A runtime stops at the first entry that names no device, such as "-1" or "NoDevFiles". */
static uint32_t count_devices(char *list)
{
    uint32_t count = 0;

    for (const char *name; (name = strsep(&list, ",")); count++) {
        if (!isdigit((unsigned char)*name) && !starts_with(name, "GPU-") &&
            !starts_with(name, "MIG-"))
            break;
    }
    return count;
}

/* Under a device cgroup every task's list counts from 0, and only SLURM_STEP_GPUS differs. */
static uint32_t read_gpus(spank_t spank, uint64_t *hash)
{
    static const char *const lists[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "ZE_AFFINITY_MASK"};
    const char *numbers = step_env_find(spank, "SLURM_STEP_GPUS");
    uint32_t count = 0;

    *hash = numbers ? XXH64(numbers, strlen(numbers), 0) : 0;
    for (size_t i = 0; count == 0 && i < sizeof(lists) / sizeof(*lists); i++) {
        char *list = step_env_copy(spank, lists[i]);

        if (list)
            *hash = XXH64(list, strlen(list), *hash);
        count = count_devices(list);
        free(list);
    }
    *hash |= 1;
    return count;
}

static uint32_t count_earlier_with_same_gpus(uint32_t local)
{
    int64_t deadline = clock_steady() + OTHER_TASK_TIMEOUT;
    uint32_t count = 0;

    for (uint32_t i = 0; i < local; i++) {
        while (!gpu_sets[i] && clock_steady() < deadline)
            poll(NULL, 0, 1);
        count += !gpu_sets[i] || gpu_sets[i] == gpu_sets[local];
    }
    return count;
}

/* Programs use LOCAL_RANK as an index into their visible GPUs. So tasks that see the same GPUs take
 * them in turn. Without GPUs it is the local task id. */
static uint32_t choose_local_rank(spank_t spank, uint32_t local)
{
    uint64_t hash;
    uint32_t count = read_gpus(spank, &hash);

    if (gpu_sets)
        gpu_sets[local] = hash;
    if (count == 0)
        return local;
    return (gpu_sets && count > 1 ? count_earlier_with_same_gpus(local) : local) % count;
}

static void set_torch_for_step(spank_t spank, struct board *board)
{
    const struct ticket *ticket = &board->ticket;
    const char *nodes = step_env_find(spank, "SLURM_STEP_NODELIST");
    uint16_t port = ports_master(&ticket->identity, ticket->step);
    void *shared = mmap(NULL, board->slot_count * sizeof(*gpu_sets), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    gpu_sets = shared == MAP_FAILED ? NULL : shared;
    set(spank, IF_UNSET, "WORLD_SIZE", "%u", board->size);
    set(spank, IF_UNSET, "LOCAL_WORLD_SIZE", "%u", board->slot_count);
    set(spank, IF_UNSET, "GROUP_RANK", "%u", board->node_index);
    if (*ticket->master)
        set_master(ticket->master, spank);
    else if (nodes)
        hostnames_visit(nodes, set_master, spank);
    if (set(spank, IF_UNSET, "MASTER_PORT", "%u", port) && board->slots[0].rank == 0 &&
        port_is_taken(port))
        board->port_taken = port;
}

void rank_env_set_for_step(spank_t spank, struct board *board, const struct settings *settings)
{
    const struct ticket *ticket = &board->ticket;

    /* Placeholders of the greatest length, which each task can overwrite in place. */
    set_rank(spank, board, board->size, board->slot_count);
    /* Simulation scripts may use these two names for their own geometric meshes. */
    set(spank, IF_UNSET, ENV_MESH_NAME, "%s", ticket->name);
    if (!set(spank, IF_UNSET, ENV_MESH_SIZE, "%u", board->size))
        set(spank, OURS, ENV_MESH_RANK_COUNT, "%u", board->size);
    set(spank, OURS, ENV_MESH_ATTEMPT, "%u", ticket->attempt);
    set(spank, OURS, ENV_MESH_ON_FAILURE, "%s",
        settings_policy(settings, SETTING_ON_FAILURE)->name);
    if (*ticket->token)
        set(spank, OURS, ENV_MESH_RUN, "%s", ticket->token);
    else
        set(spank, OURS, ENV_MESH_RUN, "%u.%u", ticket->identity.job, ticket->step);
    if (wants_torch(board, settings))
        set_torch_for_step(spank, board);
    /* Otherwise each forked task inherits the large buffer that spank_setenv has freed. */
    malloc_trim(0);
}

/* The variable for a dimension or a role: "MESH_HOSTS_" and "my-role" give MESH_HOSTS_MY_ROLE. */
static const char *name_variable(char name[NAME_SIZE], const char *prefix, const char *suffix)
{
    snprintf(name, NAME_SIZE, "%s%s", prefix, suffix);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

static void set_coordinates(spank_t spank, const char *text, uint32_t size, uint32_t rank)
{
    struct shape shape;
    char name[NAME_SIZE];

    if (!text || shape_fit(&shape, text, size, NULL) < 0)
        return;
    for (size_t i = 0; i < shape.count; i++)
        set(spank, OURS, name_variable(name, ENV_MESH_COORD_PREFIX, shape.dimensions[i].name), "%u",
            shape_coordinate(&shape, rank, i));
}

static uint32_t count_below(const struct rankset *ranks, uint32_t rank)
{
    uint32_t count = 0;

    for (size_t i = 0; i < ranks->count && ranks->ranges[i].first < rank; i++)
        count += MIN(ranks->ranges[i].last + 1, rank) - ranks->ranges[i].first;
    return count;
}

static void set_roles(spank_t spank, uint32_t rank)
{
    char *roles = step_env_copy(spank, ENV_ROLES);
    struct rankset ranks = {0};
    char name[NAME_SIZE];

    for (char *rest = roles, *entry; (entry = strsep(&rest, ";"));) {
        const char *role = strsep(&entry, " ");
        const char *members = strsep(&entry, " ");

        if (!entry || rankset_parse(&ranks, members, NULL) < 0)
            continue;
        spank_setenv(spank, name_variable(name, ENV_MESH_HOSTS_PREFIX, role), entry, 1);
        if (rankset_has(&ranks, rank)) {
            spank_setenv(spank, ENV_MESH_ROLE, role, 1);
            set(spank, OURS, ENV_MESH_ROLE_RANK, "%u", count_below(&ranks, rank));
            set(spank, OURS, ENV_MESH_ROLE_SIZE, "%u", rankset_size(&ranks));
        }
    }
    spank_unsetenv(spank, ENV_ROLES);
    rankset_clear(&ranks);
    free(roles);
}

void rank_env_set_for_rank(spank_t spank, const struct board *board,
                           const struct settings *settings, uint32_t local, bool has_agent)
{
    static const char *const internal[] = {ENV_SETTINGS,       ENV_SITE,    ENV_TICKET,
                                           ENV_LAUNCH,         ENV_PASSIVE, ENV_HET_ROLES,
                                           ENV_HET_COMPONENTS, ENV_WARNED};
    uint32_t rank = board->slots[local].rank;
    int64_t watchdog = settings_number(settings, SETTING_WATCHDOG);

    for (size_t i = 0; i < sizeof(internal) / sizeof(*internal); i++)
        spank_unsetenv(spank, internal[i]);
    set_roles(spank, rank);
    set_rank(spank, board, rank, local);
    set_coordinates(spank, settings_text(settings, SETTING_SHAPE), board->size, rank);
    if (wants_torch(board, settings)) {
        set(spank, IF_UNSET, "RANK", "%u", rank);
        set(spank, IF_UNSET, "LOCAL_RANK", "%u", choose_local_rank(spank, local));
    }
    if (!has_agent)
        return;
    spank_unsetenv(spank, "WATCHDOG_PID");
    if (watchdog)
        set(spank, REPLACE, "WATCHDOG_USEC", "%" PRId64, watchdog);
}

void rank_env_unset_placeholders(spank_t spank)
{
    if (step_env_has(spank, ENV_MESH_AGENT))
        spank_unsetenv(spank, ENV_NOTIFY_SOCKET);
    spank_unsetenv(spank, ENV_MESH_AGENT);
    spank_unsetenv(spank, ENV_MESH_RANK);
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

/* Keeps a variable whose value the rank has changed. */
static void drop_added(void)
{
    const char *list = getenv(ENV_MESH_ADDED);
    char *copy = list ? strdup(list) : NULL;

    for (char *rest = copy, *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        const char *now = getenv(name);

        if (value && now && strcmp(now, value) == 0)
            unsetenv(name);
    }
    free(copy);
}

void rank_env_drop_inherited(void)
{
    const char *agent = getenv(ENV_MESH_AGENT);
    const char *notify = getenv(ENV_NOTIFY_SOCKET);

    if (!getenv(ENV_MESH_STEP) || !getenv(ENV_MESH_RUN))
        return;
    if (agent && notify && starts_with(notify, agent))
        unsetenv(ENV_NOTIFY_SOCKET);
    drop_added();
    for (size_t i = 0; environ[i];) {
        const char *entry = environ[i];
        char name[128];

        snprintf(name, sizeof(name), "%.*s", (int)strcspn(entry, "="), entry);
        if (is_ours(name))
            unsetenv(name);
        /* unsetenv moves the later entries down, so advance only if this one is still here. */
        i += environ[i] == entry;
    }
}
