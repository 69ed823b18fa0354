/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/crew.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/wire/field.h"
#include "plugin/launcher/bundles.h"
#include "plugin/launcher/confine.h"
#include "plugin/launcher/docket.h"
#include "plugin/launcher/layout.h"
#include "plugin/launcher/probe.h"
#include "plugin/launcher/spares.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job_status.h"

void crew_clear(struct crew *crew)
{
    sentry_dismiss(&crew->sentry);
    lineup_clear(&crew->lineup);
    json_decref(crew->layout);
    *crew = (struct crew){0};
}

static int place_bundles(struct crew *crew, struct launch *launch, struct invocation *srun,
                         struct error *error)
{
    json_t *avoid = json_array();

    for (size_t i = 0; i < crew->lineup.count; i++) {
        if (!crew->lineup.members[i].working)
            json_array_append_new(avoid, json_string(crew->lineup.members[i].name));
    }
    json_decref(crew->layout);
    crew->layout = bundles_place(launch, avoid, srun, error);
    json_decref(avoid);
    if (crew->layout && launch->attempt == 0)
        layout_mention_overruled(launch);
    return crew->layout ? layout_impose(crew->layout, srun, error) : -1;
}

/* Slurm counts the old step until it gives up on the lost node. --overlap gets past its CPUs and
 * GPUs, but not past memory that is counted by CPU. */
static void overlap_old_step(const struct launch *launch, struct invocation *srun)
{
    bool by_cpu = invocation_value(srun, "mem-per-cpu");

    if (invocation_value(srun, "exclusive"))
        invocation_add(srun, "--exact");
    invocation_drop(srun, "exclusive");
    invocation_add(srun, "--overlap");
    if (!by_cpu && (invocation_value(srun, "mem") || invocation_value(srun, "mem-per-gpu") ||
                    getenv("SLURM_MEM_PER_NODE") || getenv("SLURM_MEM_PER_GPU")))
        return;
    if (by_cpu && !launch->own_job)
        launch_say(launch, "--mem-per-cpu cannot be had beside the lost node's step, so the ranks "
                           "may use all of the job's memory");
    invocation_drop(srun, "mem-per-cpu");
    invocation_add(srun, "--mem=0");
    /* That is Slurm's default, but under --mem=0 it would not set SLURM_DISTRIBUTION. */
    if (!invocation_value(srun, "distribution") && !getenv("SLURM_DISTRIBUTION") &&
        !invocation_value(srun, "nodefile") && !getenv("SLURM_HOSTFILE"))
        invocation_add(srun, "--distribution=block");
}

int crew_place(struct crew *crew, struct launch *launch, struct invocation *srun,
               struct error *error)
{
    if (!crew->floats || crew->changed)
        confine_attempt(launch, crew, srun);
    if (launch_has_bundles(launch))
        return place_bundles(crew, launch, srun, error);
    if (crew->bereaved)
        overlap_old_step(launch, srun);
    return 0;
}

void crew_guard(struct crew *crew, struct launch *launch, const struct job_status *job_status)
{
    const struct member *post = lineup_find(&crew->lineup, crew->sentry.node);

    if (!job_status->batch || !settings_number(&launch->settings, SETTING_SPARES) ||
        (post && post->working && !post->lost))
        return;
    /* On a working node, since the loss of a spare is not noticed. */
    const struct member *best = NULL;

    for (size_t i = 0; i < crew->lineup.count; i++) {
        const struct member *member = &crew->lineup.members[i];

        if (!member->lost && strcmp(member->name, job_status->batch_host) != 0 &&
            (!best || member->working > best->working))
            best = member;
    }
    if (best && best != post)
        sentry_post(&crew->sentry, launch, best->name);
}

static void convict(const struct member *member, const struct member *successor, void *arg)
{
    const struct launch *launch = arg;

    if (member->blames == 1) {
        docket_add(launch, member->name, SUSPECT_ONCE, "mesh %s failed on it once, and not on %s",
                   launch->name, successor->name);
        return;
    }
    docket_add(launch, member->name, SUSPECT_FOLLOWED,
               "mesh %s failed on it %" PRIu32 " times, and not on %s", launch->name,
               member->blames, successor->name);
    launch_say(launch, "the failures followed %s, which is now a suspect: see `smesh suspects`",
               member->name);
}

static void lose(struct crew *crew, const struct launch *launch, struct member *member,
                 const char *evidence)
{
    lineup_lose(&crew->lineup, member);
    if (evidence)
        docket_add(launch, member->name, SUSPECT_LOST, "%s", evidence);
    crew->bereaved = true;
}

static void review_losses(struct crew *crew, const struct launch *launch, const json_t *view)
{
    json_t *lost = hosts_expand(field_text(view, "lost"));
    bool blame = silence_is_evidence(json_array_size(lost), json_object_size(crew->layout));

    for (size_t i = 0; i < json_array_size(lost); i++) {
        const char *node = json_string_value(json_array_get(lost, i));
        struct member *member = lineup_find(&crew->lineup, node);

        if (member)
            lose(crew, launch, member, blame ? SUSPECT_TEXT_SILENT : NULL);
        else if (blame)
            docket_add(launch, node, SUSPECT_LOST, SUSPECT_TEXT_SILENT);
    }
    json_decref(lost);
}

static void note_ranks(struct crew *crew)
{
    struct rankset ranks = {0};

    for (size_t i = 0; i < crew->lineup.count; i++) {
        struct member *member = &crew->lineup.members[i];
        bool any = rankset_parse(&ranks, field_text(crew->layout, member->name), NULL) == 0;

        member->rank = any ? rankset_next(&ranks, 0) : RANK_NONE;
        if (crew->floats)
            member->working = member->rank != RANK_NONE;
    }
    rankset_clear(&ranks);
}

void crew_review(struct crew *crew, const struct launch *launch, const struct attempt *attempt)
{
    json_t *layout = json_object_get(attempt->view, "layout");

    if (!layout)
        return;
    json_decref(crew->layout);
    crew->layout = json_copy(layout);
    note_ranks(crew);

    /* How ranks take it when they are told to stop says nothing about their nodes. */
    bool told = launch->ending_signal || attempt_was_ended(attempt);
    const char *node = told || attempt->exit_code == 0 ? NULL : attempt_culprit_node(attempt);

    lineup_review(&crew->lineup, node ? lineup_find(&crew->lineup, node) : NULL, attempt->ran,
                  attempt->exit_code == 0 && !told, convict, (void *)launch);
    review_losses(crew, launch, attempt->view);
}

/* The nodes on which the attempt's ranks are not known to have ended, and which are not lost. */
static json_t *doubtful_nodes(const struct crew *crew, const json_t *view)
{
    json_t *nodes = json_array();
    json_t *unfinished = attempt_unfinished(view);
    const char *node;
    json_t *ranks;

    json_object_foreach(view ? unfinished : crew->layout, node, ranks) {
        const struct member *member = lineup_find(&crew->lineup, node);

        if (member && !member->lost)
            json_array_append_new(nodes, json_string(node));
    }
    json_decref(unfinished);
    return nodes;
}

/* Returns how many nodes it found lost, or -1 if the run has ended meanwhile. */
static int probe_doubtful(struct crew *crew, struct launch *launch, const json_t *view)
{
    json_t *doubtful = doubtful_nodes(crew, view);
    size_t count = json_array_size(doubtful);
    struct probe *probes = calloc(count + 1, sizeof(*probes));
    bool going = probes;
    size_t dead = 0;

    for (size_t i = 0; going && i < count; i++)
        probes[i].node = json_string_value(json_array_get(doubtful, i));
    for (size_t first = 0; going && first < count; first += PROBES_MAX)
        going = probe_nodes(launch, probes + first, MIN(PROBES_MAX, count - first));
    for (size_t i = 0; going && i < count; i++)
        dead += probes[i].result == PROBE_DEAD;

    bool blame = silence_is_evidence(dead, json_object_size(crew->layout));

    for (size_t i = 0; going && i < count; i++) {
        if (probes[i].result != PROBE_DEAD)
            continue;
        launch_say(launch, "%s is lost: it cannot start a task", probes[i].node);
        lose(crew, launch, lineup_find(&crew->lineup, probes[i].node),
             blame ? "it could not start a task" : NULL);
    }
    free(probes);
    json_decref(doubtful);
    return going ? (int)dead : -1;
}

int crew_call_roll(struct crew *crew, struct launch *launch, const struct attempt *attempt,
                   const struct job_status *job_status)
{
    int gone = 0;

    for (size_t i = 0; i < crew->lineup.count; i++) {
        struct member *member = &crew->lineup.members[i];

        member->gone = !hosts_has(job_status->nodes, member->name);
        if (!member->gone || !json_object_get(crew->layout, member->name))
            continue;
        gone++;
        if (!member->lost) {
            launch_say(launch, "%s is lost: Slurm took it from the job", member->name);
            lose(crew, launch, member, "Slurm took it from the job");
        }
    }

    int dead = attempt->granted ? probe_doubtful(crew, launch, attempt->view) : 0;

    return dead < 0 ? -1 : gone + dead;
}

static struct member *find_stand_in(struct crew *crew, struct launch *launch,
                                    struct member *leaving)
{
    for (struct member *candidate; (candidate = lineup_candidate(&crew->lineup, leaving));) {
        struct probe probe = {.node = candidate->name};

        if (!probe_nodes(launch, &probe, 1))
            break;
        if (probe.result == PROBE_ALIVE)
            return candidate;
        if (probe.result == PROBE_REFUSED) {
            launch_say(launch, "Slurm refuses a step on %s: %s", candidate->name, probe.words);
            lineup_pass_over(&crew->lineup, candidate);
            continue;
        }
        if (!candidate->lost) {
            launch_say(launch, "the spare %s is dead: it cannot start a task", candidate->name);
            docket_add(launch, candidate->name, SUSPECT_LOST,
                       "as a spare, it could not start a task");
        }
        lineup_lose(&crew->lineup, candidate);
        lineup_pass_over(&crew->lineup, candidate);
    }
    return NULL;
}

static void replace(struct crew *crew, const struct launch *launch, struct member *leaving,
                    struct member *stand_in)
{
    if (stand_in == leaving)
        launch_say(launch, "%s answers again, and keeps its ranks", leaving->name);
    else if (leaving->lost)
        launch_say(launch, "%s replaces %s, which was lost", stand_in->name, leaving->name);
    else
        launch_say(launch, "%s replaces %s, where %" PRIu32 " attempt%s failed", stand_in->name,
                   leaving->name, leaving->blames, leaving->blames == 1 ? "" : "s");
    layout_move(crew->layout, leaving->name, stand_in->name);
    lineup_replace(leaving, stand_in);
    if (stand_in == leaving)
        return;
    crew->changed = true;
    spares_mention_absence(launch, crew, leaving);
}

/* Returns how many were replaced, and adds the lost nodes that were not to `short_of`. */
static int mend_some(struct crew *crew, struct launch *launch, bool lost, bool last,
                     struct text *short_of)
{
    int replaced = 0;

    for (size_t i = 0; i < crew->lineup.count; i++) {
        struct member *member = &crew->lineup.members[i];

        if ((member->lost != 0) != lost || !lineup_should_leave(&crew->lineup, member, last) ||
            (!lost && spares_must_keep(launch, crew, member)))
            continue;

        struct member *stand_in = find_stand_in(crew, launch, member);

        if (stand_in) {
            replace(crew, launch, member, stand_in);
            replaced++;
        } else if (lost && launch_has_bundles(launch)) {
            lineup_replace(member, NULL); /* the others may have room */
        } else if (lost) {
            text_add(short_of, "%s%s", short_of->length ? "," : "", member->name);
        }
    }
    return replaced;
}

int crew_mend(struct crew *crew, struct launch *launch, bool last, struct error *error)
{
    struct text short_of = {0};
    int replaced = mend_some(crew, launch, true, last, &short_of);

    if (short_of.length)
        replaced =
            error_set(error,
                      "no spare is left to replace %.200s: run with more than "
                      "--mesh-spares=%" PRId64,
                      text_string(&short_of), settings_number(&launch->settings, SETTING_SPARES));
    else
        replaced += mend_some(crew, launch, false, last, &short_of);
    text_clear(&short_of);
    return replaced;
}
