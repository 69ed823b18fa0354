/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/roles.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/status/rankset.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/environment.h"

static void set_number(spank_t spank, const char *name, uint32_t number)
{
    char value[16];

    snprintf(value, sizeof(value), "%" PRIu32, number);
    spank_setenv(spank, name, value, 1);
}

static void set_hosts(spank_t spank, const char *role, const char *hosts)
{
    char name[64];

    snprintf(name, sizeof(name), "MESH_HOSTS_%s", role);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    spank_setenv(spank, name, hosts, 1);
}

static uint32_t count_below(const struct rankset *ranks, uint32_t rank)
{
    uint32_t count = 0;

    for (size_t i = 0; i < ranks->count && ranks->ranges[i].first < rank; i++)
        count += MIN(ranks->ranges[i].last + 1, rank) - ranks->ranges[i].first;
    return count;
}

void roles_apply(spank_t spank, uint32_t rank)
{
    char *roles = environment_copy(spank, ENV_ROLES);
    struct rankset ranks = {0};

    for (char *rest = roles, *entry; (entry = strsep(&rest, ";"));) {
        const char *role = strsep(&entry, " ");
        const char *members = strsep(&entry, " ");

        if (!entry || rankset_parse(&ranks, members, NULL) < 0)
            continue;
        set_hosts(spank, role, entry);
        if (rankset_has(&ranks, rank)) {
            spank_setenv(spank, "MESH_ROLE", role, 1);
            set_number(spank, "MESH_ROLE_RANK", count_below(&ranks, rank));
            set_number(spank, "MESH_ROLE_SIZE", rankset_size(&ranks));
        }
    }
    spank_unsetenv(spank, ENV_ROLES);
    rankset_clear(&ranks);
    free(roles);
}
