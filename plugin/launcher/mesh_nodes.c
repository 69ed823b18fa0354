/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/mesh_nodes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/launcher/node_probe.h"
#include "plugin/launcher/suspects_child.h"
#include "plugin/slurm/hosts.h"

#define MASTER_ADVICE                                                                              \
    "have the ranks run `scontrol show hostnames $SLURM_STEP_NODELIST | head -1` to find their "   \
    "master"

void mesh_nodes_clear(struct mesh_nodes *mesh)
{
    node_set_clear(&mesh->set);
    json_decref(mesh->layout);
    *mesh = (struct mesh_nodes){0};
}

static void record_fault(const struct node *node, const struct node *successor, void *arg)
{
    const struct launcher *launcher = arg;

    if (node->failures == 1) {
        suspects_child_add(launcher, node->name, SUSPECT_ONCE,
                           "mesh %s failed on it once, and not on %s", launcher->name,
                           successor->name);
        return;
    }
    suspects_child_add(launcher, node->name, SUSPECT_FOLLOWED,
                       "mesh %s failed on it %" PRIu32 " times, and not on %s", launcher->name,
                       node->failures, successor->name);
    launcher_print(launcher,
                   "the failures followed %s, which is now a suspect: see `smesh suspects`",
                   node->name);
}

/* With `evidence`, the node also becomes a suspect. */
static void mark_lost(struct mesh_nodes *mesh, const struct launcher *launcher, const char *name,
                      const char *evidence)
{
    struct node *node = node_set_find(&mesh->set, name);

    if (evidence)
        suspects_child_add(launcher, name, SUSPECT_LOST, "%s", evidence);
    if (node) {
        node_set_mark_lost(&mesh->set, node);
        mesh->stale_step = true;
    }
}

static void record_losses(struct mesh_nodes *mesh, const struct launcher *launcher,
                          const char *hostlist)
{
    json_t *lost = hosts_expand(hostlist);
    bool blame = silence_is_evidence(json_array_size(lost), json_object_size(mesh->layout));

    for (size_t i = 0; i < json_array_size(lost); i++)
        mark_lost(mesh, launcher, json_string_value(json_array_get(lost, i)),
                  blame ? SUSPECT_TEXT_SILENT : NULL);
    json_decref(lost);
}

static void record_layout(struct mesh_nodes *mesh, json_t *layout)
{
    struct rankset ranks = {0};

    json_decref(mesh->layout);
    mesh->layout = json_copy(layout);
    for (size_t i = 0; i < mesh->set.count; i++) {
        struct node *node = &mesh->set.nodes[i];
        bool parsed = rankset_parse(&ranks, field_text(layout, node->name), NULL) == 0;

        node->rank = parsed ? rankset_next(&ranks, 0) : RANK_NONE;
        if (mesh->slurm_chooses)
            node->working = node->rank != RANK_NONE;
    }
    rankset_clear(&ranks);
}

void mesh_nodes_record_attempt(struct mesh_nodes *mesh, const struct launcher *launcher,
                               const struct attempt *attempt)
{
    const struct view *view = &attempt->view;

    if (!view->mesh.layout)
        return;
    record_layout(mesh, view->mesh.layout);

    /* How ranks exit after a stop or a cancel says nothing about their nodes. */
    bool stopped =
        launcher->ending_signal || view_was_stopped(view) || view->abort.by == ABORT_BY_SLURM;
    const char *blamed = stopped || attempt->exit_code == 0 ? NULL : view_culprit_node(view);

    node_set_record_attempt(&mesh->set, blamed ? node_set_find(&mesh->set, blamed) : NULL,
                            attempt->ran, attempt->exit_code == 0 && !stopped, record_fault,
                            (void *)launcher);
    record_losses(mesh, launcher, view->mesh.lost);
}

/* Probes the nodes that are not lost, and whose ranks are not known to have ended. Returns how many
 * are dead, or -1 if the run has ended meanwhile. */
static int probe_unfinished(struct mesh_nodes *mesh, struct launcher *launcher,
                            const struct view *view)
{
    json_t *unfinished = view_unfinished_nodes(view);
    struct node_probe *probes = calloc(json_object_size(unfinished) + 1, sizeof(*probes));
    size_t count = 0;
    size_t dead = 0;
    const char *name;
    json_t *ranks;

    json_object_foreach(unfinished, name, ranks) {
        const struct node *node = node_set_find(&mesh->set, name);

        if (probes && node && !node->lost)
            probes[count++].node = node->name;
    }

    bool running = probes && node_probe_run(launcher, probes, count);

    for (size_t i = 0; running && i < count; i++)
        dead += probes[i].result == PROBE_DEAD;

    bool blame = silence_is_evidence(dead, json_object_size(mesh->layout));

    for (size_t i = 0; running && i < count; i++) {
        if (probes[i].result != PROBE_DEAD)
            continue;
        launcher_print(launcher, "%s is lost: it cannot start a task", probes[i].node);
        mark_lost(mesh, launcher, probes[i].node, blame ? "it could not start a task" : NULL);
    }
    free(probes);
    json_decref(unfinished);
    return running ? (int)dead : -1;
}

int mesh_nodes_find_lost(struct mesh_nodes *mesh, struct launcher *launcher,
                         const struct attempt *attempt, const struct job_status *job_status)
{
    int gone = 0;

    for (size_t i = 0; i < mesh->set.count; i++) {
        struct node *node = &mesh->set.nodes[i];

        node->gone = !hosts_has(job_status->nodes, node->name);
        if (!node->gone || !json_object_get(mesh->layout, node->name))
            continue;
        gone++;
        if (!node->lost) {
            launcher_print(launcher, "%s is lost: Slurm took it from the job", node->name);
            mark_lost(mesh, launcher, node->name, "Slurm took it from the job");
        }
    }

    int dead = probe_unfinished(mesh, launcher, &attempt->view);

    return dead < 0 ? -1 : gone + dead;
}

static struct node *find_replacement(struct mesh_nodes *mesh, struct launcher *launcher,
                                     struct node *leaving)
{
    for (struct node *candidate; (candidate = node_set_candidate(&mesh->set, leaving));) {
        struct node_probe probe = {.node = candidate->name};

        if (!node_probe_run(launcher, &probe, 1))
            break;
        if (probe.result == PROBE_ALIVE)
            return candidate;
        node_set_skip(&mesh->set, candidate);
        if (probe.result == PROBE_REFUSED) {
            launcher_print(launcher, "Slurm refuses a step on %s: %s", candidate->name,
                           probe.message);
            continue;
        }
        if (!candidate->lost) {
            launcher_print(launcher, "the spare %s is dead: it cannot start a task",
                           candidate->name);
            suspects_child_add(launcher, candidate->name, SUSPECT_LOST,
                               "as a spare, it could not start a task");
        }
        node_set_mark_lost(&mesh->set, candidate);
    }
    return NULL;
}

void mesh_nodes_warn_pinned(const struct mesh_nodes *mesh, const struct launcher *launcher)
{
    launcher_print(launcher,
                   "%s keeps its ranks, since %s points to it: to let a spare replace it, %s",
                   mesh->master->name,
                   SANITIZED(mesh->master_arg.name, sizeof(mesh->master_arg.name)), MASTER_ADVICE);
}

void mesh_nodes_warn_idle(const struct mesh_nodes *mesh, const struct launcher *launcher,
                          const struct node *node)
{
    if (node == mesh->master)
        launcher_print(launcher, "%s still points to %s, which runs no rank: %s",
                       SANITIZED(mesh->master_arg.name, sizeof(mesh->master_arg.name)), node->name,
                       MASTER_ADVICE);
    else if (node == mesh->first)
        launcher_print(launcher,
                       "%s, the job's first host, runs no rank: if the script sends them there, %s",
                       node->name, MASTER_ADVICE);
}

static void replace_node(struct mesh_nodes *mesh, const struct launcher *launcher,
                         struct node *leaving, struct node *spare)
{
    node_set_replace(leaving, spare);
    if (spare == leaving) {
        launcher_print(launcher, "%s answers again, and keeps its ranks", leaving->name);
        return;
    }
    if (leaving->lost)
        launcher_print(launcher, "%s replaces %s, which was lost", spare->name, leaving->name);
    else
        launcher_print(launcher, "%s replaces %s, where %" PRIu32 " attempt%s failed", spare->name,
                       leaving->name, leaving->failures, leaving->failures == 1 ? "" : "s");
    if (json_object_set(mesh->layout, spare->name, json_object_get(mesh->layout, leaving->name)) ==
        0)
        json_object_del(mesh->layout, leaving->name);
    mesh->replaced = true;
    mesh_nodes_warn_idle(mesh, launcher, leaving);
}

/* Replaces the `lost` nodes, or else the faulty ones. Returns how many, and adds to `unreplaced`
 * the lost nodes for which there is no spare. */
static int replace_nodes(struct mesh_nodes *mesh, struct launcher *launcher, bool lost, bool last,
                         struct text *unreplaced)
{
    int replaced = 0;

    for (size_t i = 0; i < mesh->set.count; i++) {
        struct node *node = &mesh->set.nodes[i];

        if ((node->lost != 0) != lost || !node_set_should_replace(&mesh->set, node, last))
            continue;
        if (!lost && node == mesh->master) {
            mesh_nodes_warn_pinned(mesh, launcher);
            continue;
        }

        struct node *spare = find_replacement(mesh, launcher, node);

        if (spare) {
            replace_node(mesh, launcher, node, spare);
            replaced++;
        } else if (lost && launcher_has_bundles(launcher)) {
            node_set_replace(node, NULL); /* the other nodes may have room for its bundles */
        } else if (lost) {
            text_add_item(unreplaced, ",", "%s", node->name);
        }
    }
    return replaced;
}

int mesh_nodes_replace(struct mesh_nodes *mesh, struct launcher *launcher, bool last,
                       struct error *error)
{
    struct text unreplaced = {0};
    int replaced = replace_nodes(mesh, launcher, true, last, &unreplaced);

    if (unreplaced.length)
        replaced = error_set(error,
                             "no spare is left to replace %.200s: run with more than "
                             "--mesh-spares=%" PRId64,
                             text_string(&unreplaced), launcher_spares(launcher));
    else
        replaced += replace_nodes(mesh, launcher, false, last, &unreplaced);
    text_clear(&unreplaced);
    return replaced;
}
