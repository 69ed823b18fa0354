/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/ordinary.h"

#include "plugin/scheduler/leases.h"
#include "plugin/scheduler/victims.h"

struct hearing {
    const struct trial *trial;
    bitstr_t *nodes; /* as Slurm gave them */
    struct victims victims;
    list_t *beside; /* the site's candidates that may go beside the leases, or NULL */
};

static int ask(const struct hearing *hearing, list_t *candidates)
{
    struct trial trial = *hearing->trial;

    trial_retract(&trial, hearing->nodes);
    trial.candidates = candidates;
    return trial_stock(&trial);
}

static bool fits(list_t *gone, bitstr_t *nodes, void *arg)
{
    const struct hearing *hearing = arg;

    if (hearing->beside)
        list_append_list(gone, hearing->beside);
    bit_copybits(nodes, hearing->nodes);
    return trial_would_start(hearing->trial, nodes, list_count(gone) ? gone : NULL);
}

/* Whether the job starts with no lease, or with as few as will do. */
static bool starts(struct hearing *hearing, int *answer)
{
    *answer = ask(hearing, hearing->beside);
    if (trial_starts(hearing->trial, *answer))
        return true;

    list_t *chosen = victims_choose(&hearing->victims, hearing->victims.lease_count, fits, hearing);

    if (!chosen)
        return false;
    if (hearing->beside)
        list_append_list(chosen, hearing->beside);
    *answer = ask(hearing, chosen);
    FREE_NULL_LIST(chosen);
    return trial_starts(hearing->trial, *answer);
}

static list_t *site_candidates(const struct victims *victims)
{
    list_t *jobs = victims->count > victims->lease_count ? list_create(NULL) : NULL;

    for (size_t i = victims->lease_count; i < victims->count; i++)
        list_append(jobs, victims->all[i].job);
    return jobs;
}

/* An abandoned job is a smaller loss than a working one, so leases alone are tried first. */
static int hear(struct hearing *hearing)
{
    int answer;

    if (!starts(hearing, &answer)) {
        hearing->beside = site_candidates(&hearing->victims);
        if (!(hearing->beside && starts(hearing, &answer)) &&
            hearing->trial->mode == SELECT_MODE_WILL_RUN)
            answer = ask(hearing, hearing->beside);
    }
    FREE_NULL_LIST(hearing->beside);
    return answer;
}

int ordinary_test(const struct trial *trial, const struct hints *hints)
{
    if (!trial->candidates || trial->mode == SELECT_MODE_TEST_ONLY || !leases_any_expired())
        return trial_stock(trial);

    struct hearing hearing = {.trial = trial, .nodes = bit_copy(trial->nodes)};

    victims_gather(&hearing.victims, trial);

    int answer = hear(&hearing);

    victims_claim(trial);
    victims_clear(&hearing.victims);
    FREE_NULL_BITMAP(hearing.nodes);
    return answer;
}
