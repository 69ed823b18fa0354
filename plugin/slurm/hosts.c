/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/hosts.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin/slurm/compat.h"
#include "plugin/slurm/conf.h"

json_t *hosts_expand(const char *hostlist)
{
    conf_load();

    json_t *names = json_array();
    hostlist_ptr hosts = slurm_hostlist_create(hostlist);

    if (!hosts)
        return names;
    for (char *name; (name = slurm_hostlist_shift(hosts)); free(name))
        json_array_append_new(names, json_string(name));
    slurm_hostlist_destroy(hosts);
    return names;
}

void hosts_add(json_t *nodes, const char *hostlist)
{
    json_t *names = hosts_expand(hostlist);

    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_new(nodes, json_string_value(json_array_get(names, i)), json_true());
    json_decref(names);
}

bool hosts_has(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    }
    return false;
}

void hosts_format(const json_t *nodes, struct text *out)
{
    hostlist_ptr hosts = slurm_hostlist_create(NULL);
    size_t size = 16;
    const char *node;
    json_t *value;

    json_object_foreach((json_t *)nodes, node, value) {
        slurm_hostlist_push_host(hosts, node);
        size += strlen(node) + 3;
    }

    char *list = calloc(size, 1);

    if (list) {
        slurm_hostlist_ranged_string(hosts, size, list);
        text_add(out, "%s", list);
    }
    free(list);
    slurm_hostlist_destroy(hosts);
}

/* Only this host's own addresses can be bound. */
static bool is_our_address(const char *host)
{
    struct addrinfo *found;
    bool ours = false;

    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found) != 0)
        return false;
    for (const struct addrinfo *address = found; address && !ours; address = address->ai_next) {
        int fd = socket(address->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        if (fd >= 0) {
            ours = bind(fd, address->ai_addr, address->ai_addrlen) == 0;
            close(fd);
        }
    }
    freeaddrinfo(found);
    return ours;
}

bool hosts_is_local(const char *name)
{
    char host[256] = "";

    gethostname(host, sizeof(host) - 1);
    host[strcspn(host, ".")] = '\0';
    return name && (strcmp(name, host) == 0 || is_our_address(name));
}
