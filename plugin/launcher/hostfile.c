/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/hostfile.h"

#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"
#include "plugin/slurm/hosts.h"

#define HOSTFILE_MAX (64 << 20)

/* A line is a host list, in which a host may have "*COUNT", and then perhaps a comment. */
static void add_line(json_t *nodes, char *line)
{
    line[strcspn(line, "#")] = '\0';
    for (char *star; (star = strchr(line, '*'));)
        memset(star, ',', 1 + strspn(star + 1, "0123456789"));
    hosts_add(nodes, line);
}

void hostfile_inline(struct invocation *invocation, const char *option)
{
    const char *path = invocation_value(invocation, option);
    char *text = path && strchr(path, '/') ? file_read_text(path, HOSTFILE_MAX, NULL) : NULL;
    json_t *nodes = json_object();

    for (char *rest = text; rest;)
        add_line(nodes, strsep(&rest, "\n"));

    json_t *list = json_object_size(nodes) > 0 ? hosts_compress(nodes) : NULL;

    if (list) {
        invocation_drop(invocation, option);
        invocation_add(invocation, "--%s=%s", option, json_string_value(list));
    }
    json_decref(list);
    json_decref(nodes);
    free(text);
}
