/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/blame.h"

#include <stdlib.h>
#include <string.h>

#include "common/wire/collective.h"
#include "common/wire/field.h"

#define RANGES_SHOWN 6
#define LEFT_BEFORE COLLECTIVE_BROKEN ": rank "
#define LEFT_AFTER " has ended"

/* `deed` ends the headline. */
static void blame(const struct mesh *mesh, json_t *verdict, const struct rankset *ranks,
                  const char *deed, const char *cause, const char *tag)
{
    struct text subject = {0};
    struct text nodes = {0};

    mesh_name_nodes(mesh, ranks, &nodes);
    rankset_name(ranks, RANGES_SHOWN, &subject);
    text_add(&subject, " on ");
    verdict_name_nodes(&subject, text_string(&nodes));

    json_t *fields = json_pack("{so so ss ss ss ss}", "headline",
                               json_sprintf("%s %s", text_string(&subject), deed), "culprit",
                               field_from_ranks(ranks), "nodes", text_string(&nodes), "cause",
                               cause, "tag", tag, "confidence", "likely");

    json_object_update(verdict, fields);
    json_decref(fields);
    text_clear(&subject);
    text_clear(&nodes);
}

void blame_laggards(const struct mesh *mesh, json_t *verdict, const json_t *suspect)
{
    struct rankset ranks = {0};

    if (rankset_parse(&ranks, field_text(suspect, "ranks"), NULL) == 0 && ranks.count > 0 &&
        rankset_next(&ranks, mesh->size) == RANK_NONE) {
        blame(mesh, verdict, &ranks,
              field_is(verdict, "kind", "failure") ? "did not join the others, which failed waiting"
                                                   : "did not join the others, which are overdue",
              "stalled", "stalled");
        json_object_set(verdict, "stack", json_object_get(suspect, "stack"));
    }
    rankset_clear(&ranks);
}

/* The rank that those lines say has ended, or RANK_NONE. collectives.c makes the sentence. */
static uint32_t find_deserter(const struct mesh *mesh, const json_t *lines)
{
    for (size_t i = json_array_size(lines); i-- > 0;) {
        const char *line = json_string_value(json_array_get(lines, i));
        const char *found = line ? strstr(line, LEFT_BEFORE) : NULL;
        char *end = NULL;
        unsigned long rank = found ? strtoul(found + strlen(LEFT_BEFORE), &end, 10) : 0;

        if (end && rank < mesh->size && strncmp(end, LEFT_AFTER, strlen(LEFT_AFTER)) == 0)
            return (uint32_t)rank;
    }
    return RANK_NONE;
}

static bool is_clean_exit(const struct rankvalue *value)
{
    return value->status == STATUS_STOPPED && !value->message;
}

static uint32_t count_clean_exits(const struct mesh *mesh)
{
    uint32_t count = 0;
    struct rankrun run;

    for (uint32_t rank = 0; rankmap_next_run(mesh->statuses, rank, &run); rank = run.last + 1)
        count += is_clean_exit(&run.value) ? run.last - run.first + 1 : 0;
    return count;
}

/* If most ranks have finished, it is rather the victims that asked for one meeting too many. */
void blame_deserter(const struct mesh *mesh, json_t *verdict)
{
    uint32_t rank = find_deserter(mesh, json_object_get(verdict, "stderr"));
    struct rankvalue value;

    if (rank == RANK_NONE || !rankmap_get(mesh->statuses, rank, &value) || !is_clean_exit(&value) ||
        count_clean_exits(mesh) > mesh->size / 2)
        return;
    blame(mesh, verdict, &(struct rankset){&(struct rankrange){rank, rank}, 1, 1},
          "exited 0 while the others still needed it", "exit 0, too early", "exit 0");
    json_object_set_new(verdict, "stderr", json_array());
    json_object_del(verdict, "error");
    json_object_set_new(verdict, "notes", json_array());
}
