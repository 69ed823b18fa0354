/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/helper/union.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/pool/request.h"
#include "common/wire/field.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/step.h"

/* Returns how many ranks the component has. */
static uint32_t add_nodes(json_t *layout, const json_t *component, uint32_t first)
{
    json_t *nodes = json_object_get(component, "layout");
    struct rankset ranks = {0};
    uint32_t count = 0;
    const char *node;
    json_t *value;

    json_object_foreach(nodes, node, value) {
        char other[300];

        rankset_parse(&ranks, field_text(nodes, node), NULL);
        count += rankset_size(&ranks);
        for (size_t i = 0; i < ranks.count; i++) {
            ranks.ranges[i].first += first;
            ranks.ranges[i].last += first;
        }
        snprintf(other, sizeof(other), "%s+%" PRId64, node, field_number(component, "group"));
        json_object_set_new(layout, json_object_get(layout, node) ? other : node,
                            field_from_ranks(&ranks));
    }
    rankset_clear(&ranks);
    return count;
}

/* Components may share a role. `cast` has {ranks, nodes} for each. */
static void add_to_role(json_t *cast, const json_t *component, const char *chosen, uint32_t first,
                        uint32_t count)
{
    int64_t group = field_number(component, "group");
    struct rankset ranks = {0};
    char role[ROLE_SIZE];
    char key[32];

    snprintf(key, sizeof(key), " %" PRId64 "=", group);
    chosen = strstr(chosen, key);
    if (chosen)
        snprintf(role, sizeof(role), "%.*s", (int)strcspn(chosen + strlen(key), " "),
                 chosen + strlen(key));
    else
        snprintf(role, sizeof(role), "group%" PRId64, group);
    if (!json_object_get(cast, role))
        json_object_set_new(cast, role, json_pack("{s{}}", "nodes"));

    json_t *entry = json_object_get(cast, role);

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

json_t *union_layout(uint32_t job, uint32_t step, const char *chosen, struct text *parts,
                     struct text *roles, struct error *error)
{
    json_t *components = step_components(job, step, error);
    json_t *layout = components ? json_object() : NULL;
    json_t *cast = json_object();
    uint32_t first = 0;
    const char *role;
    json_t *value;

    for (size_t i = 0; i < json_array_size(components); i++) {
        const json_t *component = json_array_get(components, i);
        const json_t *nodes = json_object_get(component, "layout");
        uint32_t count = add_nodes(layout, component, first);

        text_add(parts, "%" PRId64 " %" PRId64 " %" PRIu32 " %zu ", field_number(component, "job"),
                 field_number(component, "group"), count, json_object_size(nodes));
        add_hosts(parts, nodes);
        add_to_role(cast, component, chosen, first, count);
        first += count;
    }
    json_object_foreach(cast, role, value) {
        text_add(roles, "%s %s ", role, field_text(value, "ranks"));
        add_hosts(roles, json_object_get(value, "nodes"));
    }
    json_decref(cast);
    json_decref(components);
    return layout;
}
