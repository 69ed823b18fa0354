/* SPDX-License-Identifier: MIT */
#include "common/verdict/evidence.h"

#include "common/text/sanitize.h"
#include "common/verdict/format.h"

#define CAUSE_MAX 400
#define OVERDUE_RANGES_SHOWN 4

/* Makes these ranks the likely culprit, and empties the headline and the cause. */
static void set_culprit(struct verdict *verdict, const struct rankset *ranks, const char *nodes)
{
    text_clear(&verdict->headline);
    text_clear(&verdict->cause);
    text_clear(&verdict->nodes);
    text_add(&verdict->nodes, "%s", nodes);
    rankset_add_set(&verdict->culprit, ranks);
    verdict->confidence = CONFIDENCE_LIKELY;
}

/* It is only likely, since from the controller a cut cable looks the same. */
struct verdict *evidence_node_loss(const struct evidence *lost, int64_t now)
{
    struct verdict *verdict =
        verdict_create(VERDICT_NODE_LOSS, TAG_NODE_LOST, 1, now - lost->duration);

    if (!verdict)
        return NULL;
    set_culprit(verdict, lost->ranks, lost->nodes);
    text_add(&verdict->cause, "%s", SANITIZED(lost->cause, CAUSE_MAX));
    text_add(&verdict->headline, "lost ");
    verdict_format_nodes(&verdict->headline, lost->nodes);
    text_add(&verdict->headline, " with ");
    rankset_name(lost->ranks, RANGES_SHOWN, &verdict->headline);
    text_add(&verdict->headline, ", after %s: %s", duration_format(verdict->after).text,
             text_string(&verdict->cause));
    return verdict;
}

struct verdict *evidence_deadline(const struct evidence *missed, uint32_t live_ranks, int64_t now)
{
    struct verdict *verdict =
        verdict_create(VERDICT_HANG, TAG_DEADLINE, HANG_EXIT_CODE, now - missed->duration);

    if (!verdict)
        return NULL;
    if (live_ranks > 1 && rankset_size(missed->ranks) == live_ranks) {
        text_add(&verdict->headline, "all %u live ranks", live_ranks);
    } else {
        set_culprit(verdict, missed->ranks, missed->nodes);
        verdict_start_headline(verdict, OVERDUE_RANGES_SHOWN);
    }
    text_add(&verdict->cause, "%s for %s", missed->cause, duration_format(missed->duration).text);
    text_add(&verdict->headline, " %s", text_string(&verdict->cause));
    return verdict;
}

void evidence_blame_stall(struct verdict *verdict, const struct evidence *stall)
{
    set_culprit(verdict, stall->ranks, stall->nodes);
    verdict_start_headline(verdict, RANGES_SHOWN);
    text_add(&verdict->headline, " did not join the others, which %s",
             verdict->kind == VERDICT_FAILURE ? "failed waiting" : "are overdue");
    text_add(&verdict->cause, "stalled");
    verdict->tag = (struct word){TAG_STALL};
    json_decref(verdict->stack);
    verdict->stack = json_deep_copy(stall->stack);
}

void evidence_blame_early_exit(struct verdict *verdict, uint32_t rank, const char *node)
{
    set_culprit(verdict, &(struct rankset){&(struct rankrange){rank, rank}, 1, 1}, node);
    verdict_start_headline(verdict, RANGES_SHOWN);
    text_add(&verdict->headline, " exited 0 while the others still needed it");
    text_add(&verdict->cause, "exit 0, too early");
    verdict->tag = (struct word){"exit 0"};
    text_clear(&verdict->error);
    json_array_clear(verdict->tail);
    json_array_clear(verdict->notes);
}
