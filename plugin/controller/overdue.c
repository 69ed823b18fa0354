/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Verdicts on ranks that have missed --mesh-ready or --mesh-watchdog. When one rank stalls, those
 * that wait for it soon miss theirs too, so the verdict waits a moment to see who else does. */
#include <stdlib.h>

#include "common/os/timer.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/controller/hangs.h"
#include "plugin/controller/judge.h"

#define GATHER_MAX SECOND
#define EXIT_TIMED_OUT 124

struct overdue {
    struct event *timer;
    uint32_t pronounced; /* how many ranks were Timeout at the last verdict */
};

/* A Timeout of a lost node's rank is not one of these. */
static void gather(const struct mesh *mesh, struct rankset *ranks, struct rankvalue *first)
{
    struct rankvalue value;

    for (uint32_t i = 0; i < mesh->size; i++) {
        if (!rankmap_get(mesh->statuses, i, &value) || value.status != STATUS_TIMEOUT ||
            mesh->nodes[mesh->ranks[i].node].contact != CONTACT_GOOD)
            continue;
        if (ranks->count == 0)
            *first = value;
        rankset_add(ranks, i, i);
    }
}

static json_t *compose(const struct mesh *mesh, const struct rankset *ranks, const char *nodes,
                       const struct rankvalue *value)
{
    uint32_t count = rankset_size(ranks);
    bool all = count > 1 && count == mesh_live_count(mesh);
    struct text set = {0};
    struct text cause = {0};

    rankset_name(ranks, 4, &set);
    text_add(&set, " on ");
    verdict_name_nodes(&set, nodes);
    text_add(&cause, "%s for %s", value->message ? value->message : "sent nothing",
             duration_format(value->duration).text);

    json_t *headline = all ? json_sprintf("all %u live ranks %s", count, text_string(&cause))
                           : json_sprintf("%s %s", text_string(&set), text_string(&cause));
    json_t *verdict =
        json_pack("{ss so ss ss ss si ss ss s[] so so}", "kind", "hang", "culprit",
                  all ? json_string("") : field_from_ranks(ranks), "nodes", all ? "" : nodes,
                  "cause", text_string(&cause), "tag", "timeout", "exit_code", EXIT_TIMED_OUT,
                  "confidence", all ? "unsure" : "likely", "victims", "", "stderr", "after",
                  field_from_seconds(mesh_age(mesh) - value->duration), "headline", headline);

    text_clear(&set);
    text_clear(&cause);
    return verdict;
}

/* It is both a failure and a hang, so the sterner policy holds. */
static enum policy_index policy_of(const struct mesh *mesh)
{
    enum policy_index on_failure = settings_number(&mesh->settings, SETTING_ON_FAILURE);
    enum policy_index on_hang = settings_number(&mesh->settings, SETTING_ON_HANG);

    return on_hang > on_failure ? on_hang : on_failure;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    struct rankset ranks = {0};
    struct text nodes = {0};
    struct rankvalue first = {0};

    gather(mesh, &ranks, &first);
    mesh_name_nodes(mesh, &ranks, &nodes);
    if (ranks.count > 0 && !mesh->abort && !mesh->ended) {
        /* Ranks that wait for one that has crashed miss their deadlines too. It stays the culprit.
         */
        bool explained = field_is(mesh->verdict, "kind", "failure") &&
                         *field_text(mesh->verdict, "culprit") &&
                         rankmap_count(mesh->statuses, STATUS_FAILED) > 0;

        mesh->overdue->pronounced = rankmap_count(mesh->statuses, STATUS_TIMEOUT);
        judge_pronounce(mesh,
                        explained ? json_incref(mesh->verdict)
                                  : compose(mesh, &ranks, text_string(&nodes), &first),
                        policy_of(mesh));
    }
    rankset_clear(&ranks);
    text_clear(&nodes);
}

static void mesh_changed(struct mesh *mesh)
{
    struct overdue *overdue = mesh->overdue;
    uint32_t count = rankmap_count(mesh->statuses, STATUS_TIMEOUT);

    if (overdue->pronounced && count == 0) {
        overdue->pronounced = 0;
        if (field_is(mesh->verdict, "tag", "timeout") || field_is(mesh->verdict, "tag", "stalled"))
            judge_withdraw(mesh, "hang", "no rank is overdue any more");
    }
    /* More that fall overdue are most likely waiting for the first; fewer make a new verdict. */
    if (count == 0 || (overdue->pronounced && count >= overdue->pronounced) || mesh->abort ||
        evtimer_pending(overdue->timer, NULL))
        return;

    int64_t limit = settings_number(&mesh->settings, SETTING_WATCHDOG);

    if (!limit && !(limit = settings_number(&mesh->settings, SETTING_READY)))
        return;
    timer_arm(overdue->timer, limit / 2 < GATHER_MAX ? limit / 2 : GATHER_MAX);
    hangs_sample_survivors(mesh);
}

static void attempt_began(struct mesh *mesh)
{
    mesh->overdue = must(calloc(1, sizeof(*mesh->overdue)));
    mesh->overdue->timer = must(evtimer_new(mesh->controller->base, on_timer, mesh));
}

static void attempt_freed(struct mesh *mesh)
{
    timer_free(mesh->overdue->timer);
    free(mesh->overdue);
    mesh->overdue = NULL;
}

const struct service overdue_service = {
    .attempt_began = attempt_began, .attempt_freed = attempt_freed, .mesh_changed = mesh_changed};
