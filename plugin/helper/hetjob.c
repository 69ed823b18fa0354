/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/helper/hetjob.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/pool/request.h"
#include "common/wire/field.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/step.h"

/* A node that an earlier component also has is named "NODE+GROUP". Returns the component's number
 * of ranks. */
static uint32_t add_nodes(json_t *layout, const json_t *component, uint32_t first)
{
    json_t *nodes = json_object_get(component, "layout");
    struct rankset ranks = {0};
    uint32_t count = 0;
    const char *node;
    json_t *value;

    json_object_foreach(nodes, node, value) {
        char qualified[300];

        rankset_parse(&ranks, field_text(nodes, node), NULL);
        count += rankset_size(&ranks);
        for (size_t i = 0; i < ranks.count; i++) {
            ranks.ranges[i].first += first;
            ranks.ranges[i].last += first;
        }
        snprintf(qualified, sizeof(qualified), "%s+%" PRId64, node,
                 field_number(component, "group"));
        json_object_set_new(layout, json_object_get(layout, node) ? qualified : node,
                            field_from_ranks(&ranks));
    }
    rankset_clear(&ranks);
    return count;
}

/* Components may share a role. `by_role` maps each role to its {ranks, nodes}. */
static void add_to_role(json_t *by_role, const json_t *component, const char *group_roles,
                        uint32_t first, uint32_t count)
{
    int64_t group = field_number(component, "group");
    struct rankset ranks = {0};
    char role[ROLE_SIZE];
    char key[32];

    snprintf(key, sizeof(key), " %" PRId64 "=", group);
    group_roles = strstr(group_roles, key);
    if (group_roles)
        snprintf(role, sizeof(role), "%.*s", (int)strcspn(group_roles + strlen(key), " "),
                 group_roles + strlen(key));
    else
        snprintf(role, sizeof(role), "group%" PRId64, group);
    if (!json_object_get(by_role, role))
        json_object_set_new(by_role, role, json_pack("{s{}}", "nodes"));

    json_t *entry = json_object_get(by_role, role);

    rankset_parse(&ranks, field_text(entry, "ranks"), NULL);
    rankset_add(&ranks, first, first + count - 1);
    json_object_set_new(entry, "ranks", field_from_ranks(&ranks));
    json_object_update(json_object_get(entry, "nodes"), json_object_get(component, "layout"));
    rankset_clear(&ranks);
}

static void add_hosts(struct text *out, const json_t *nodes)
{
    json_t *hosts = hosts_compress(nodes);

    text_add(out, "%s;", hosts ? json_string_value(hosts) : "");
    json_decref(hosts);
}

json_t *hetjob_layout(uint32_t job, uint32_t step, const char *group_roles,
                      struct text *components_out, struct text *roles_out, struct error *error)
{
    json_t *components = step_components(job, step, error);
    json_t *layout = components ? json_object() : NULL;
    json_t *by_role = json_object();
    uint32_t first = 0;
    const char *role;
    json_t *value;

    for (size_t i = 0; i < json_array_size(components); i++) {
        const json_t *component = json_array_get(components, i);
        const json_t *nodes = json_object_get(component, "layout");
        uint32_t count = add_nodes(layout, component, first);

        text_add(components_out, "%" PRId64 " %" PRId64 " %" PRIu32 " %zu ",
                 field_number(component, "job"), field_number(component, "group"), count,
                 json_object_size(nodes));
        add_hosts(components_out, nodes);
        add_to_role(by_role, component, group_roles, first, count);
        first += count;
    }
    json_object_foreach(by_role, role, value) {
        text_add(roles_out, "%s %s ", role, field_text(value, "ranks"));
        add_hosts(roles_out, json_object_get(value, "nodes"));
    }
    json_decref(by_role);
    json_decref(components);
    return layout;
}
