/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/view.h"

#include "common/wire/field.h"

int view_decode(struct view *view, json_t *json, struct error *error)
{
    if (MESSAGE_UNPACK(view, json, &view->mesh, error) < 0)
        return -1;
    view->json = json_incref(json);
    view->verdict = verdict_decode(view->mesh.verdict);
    view->abort = abort_decode(view->mesh.abort);
    if ((view->mesh.verdict && !view->verdict) ||
        (view->mesh.abort && view->abort.by == ABORT_NONE)) {
        view_clear(view);
        return error_set(error, "the controller sent a malformed verdict or abort: check the "
                                "installation with `smesh doctor`");
    }
    return 0;
}

void view_clear(struct view *view)
{
    json_decref(view->json);
    verdict_destroy(view->verdict);
    *view = (struct view){0};
}

bool view_was_stopped(const struct view *view)
{
    enum abort_source by = view->abort.by;

    return by != ABORT_NONE && by != ABORT_BY_VERDICT && by != ABORT_BY_SLURM;
}

static bool all_among(const struct rankset *ranks, const struct rankset *a, const struct rankset *b)
{
    for (uint32_t rank = rankset_next(ranks, 0); rank != RANK_NONE;
         rank = rankset_next(ranks, rank + 1)) {
        if (!rankset_has(a, rank) && !rankset_has(b, rank))
            return false;
    }
    return true;
}

json_t *view_unfinished_nodes(const struct view *view)
{
    json_t *nodes = json_object();
    struct rankset stopped = {0};
    struct rankset failed = {0};
    struct rankset ranks = {0};
    const char *node;
    json_t *value;

    rankset_parse(&stopped, field_text(view->mesh.ranks, "Stopped"), NULL);
    rankset_parse(&failed, field_text(view->mesh.ranks, "Failed"), NULL);
    json_object_foreach(view->mesh.layout, node, value) {
        rankset_parse(&ranks, field_text(view->mesh.layout, node), NULL);
        if (!all_among(&ranks, &stopped, &failed))
            json_object_set(nodes, node, value);
    }
    rankset_clear(&stopped);
    rankset_clear(&failed);
    rankset_clear(&ranks);
    return nodes;
}

bool view_is_stuck(const struct view *view)
{
    if (!view->mesh.ended)
        return false;

    json_t *unfinished = view_unfinished_nodes(view);
    bool stuck = *view->mesh.lost || json_object_size(unfinished) > 0;

    json_decref(unfinished);
    return stuck;
}

const char *view_culprit_node(const struct view *view)
{
    const struct verdict *verdict = view->verdict;

    if (!verdict_has_culprit(verdict) || verdict->kind == VERDICT_NODE_LOSS ||
        verdict->confidence == CONFIDENCE_UNSURE)
        return NULL;

    const char *node = text_string(&verdict->nodes);
    struct rankset ranks = {0};
    bool has_all = rankset_parse(&ranks, field_text(view->mesh.layout, node), NULL) == 0 &&
                   all_among(&verdict->culprit, &ranks, &ranks);

    rankset_clear(&ranks);
    return has_all ? node : NULL;
}
