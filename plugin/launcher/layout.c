/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/layout.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/status/rankset.h"

/* Stores each rank's node in `nodes`, unless that is NULL. Returns how many ranks there are. */
static size_t list_nodes(const json_t *layout, const char **nodes, size_t size)
{
    struct rankset ranks = {0};
    size_t count = 0;
    const char *node;
    json_t *value;

    json_object_foreach((json_t *)layout, node, value) {
        if (!json_is_string(value) || rankset_parse(&ranks, json_string_value(value), NULL) < 0)
            continue;
        count += rankset_size(&ranks);
        for (uint32_t rank = rankset_next(&ranks, 0); rank < size;
             rank = rankset_next(&ranks, rank + 1))
            nodes[rank] = node;
    }
    rankset_clear(&ranks);
    return count;
}

/* The list can be too long for a command line, and a file in memory is never left behind. */
static int write_hostfile(const json_t *layout, size_t size, struct error *error)
{
    const char **nodes = calloc(size + 1, sizeof(*nodes));
    struct text lines = {.failed = !nodes};
    int fd = memfd_create("hostfile", MFD_CLOEXEC);

    if (nodes)
        list_nodes(layout, nodes, size);
    for (size_t rank = 0; nodes && nodes[rank]; rank++)
        text_add(&lines, "%s\n", nodes[rank]);
    if (fd < 0 || lines.failed || file_write_all(fd, lines.data, lines.length) < 0) {
        error_errno(error, "cannot list the ranks' nodes");
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    text_clear(&lines);
    free(nodes);
    return fd;
}

void layout_mention_overruled(const struct launch *launch)
{
    static const char *const options[] = {"distribution", "relative", "ntasks-per-node"};

    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++) {
        if (invocation_value(launch->typed, options[i]))
            launch_say(launch, "--%s does not place the ranks: their bundles do", options[i]);
    }
}

int layout_impose(const json_t *layout, struct invocation *srun, struct error *error)
{
    static const char *const overruled[] = {"nodes",    "ntasks",   "ntasks-per-node", "nodelist",
                                            "nodefile", "relative", "distribution",    "exclude"};
    size_t size = list_nodes(layout, NULL, 0);
    const char *per_node = getenv("SLURM_NTASKS_PER_NODE");
    int fd = write_hostfile(layout, size, error);

    if (fd < 0)
        return -1;
    for (size_t i = 0; i < sizeof(overruled) / sizeof(*overruled); i++)
        invocation_drop(srun, overruled[i]);
    /* Programs read this one, so it stays while it is true. */
    if (per_node && strtoul(per_node, NULL, 10) * json_object_size(layout) != size)
        invocation_setenv(srun, "SLURM_NTASKS_PER_NODE", NULL);
    invocation_add(srun, "--distribution=arbitrary");
    invocation_add(srun, "--nodelist=/proc/self/fd/%d", fd);
    invocation_add(srun, "--ntasks=%zu", size);
    return fd;
}

void layout_move(json_t *layout, const char *from, const char *to)
{
    if (strcmp(from, to) != 0 && json_object_set(layout, to, json_object_get(layout, from)) == 0)
        json_object_del(layout, from);
}
