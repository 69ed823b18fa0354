/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Makes suspects of the nodes that a mesh has lost. Where there is a launcher, that does it. */
#include <stdio.h>
#include <stdlib.h>

#include "common/os/clock.h"
#include "common/record/state.h"
#include "common/restart/suspects.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/work_queue.h"

struct accusation {
    const struct controller *controller;
    struct suspect_entry evidence;
};

/* On the worker. The journal has told the user if the state folder is of no use. */
static void file_accusation(void *arg)
{
    const struct accusation *accusation = arg;
    const struct controller *controller = accusation->controller;
    struct path folder;

    if (state_folder(&folder, controller->site.state_dir, controller->job.identity.cluster, true,
                     NULL) == 0)
        suspects_add(folder.text, &accusation->evidence, NULL);
}

static void accuse(const struct controller *controller, const char *node)
{
    struct accusation *accusation = must(malloc(sizeof(*accusation)));

    accusation->controller = controller;
    accusation->evidence = (struct suspect_entry){.reason = SUSPECT_LOST,
                                                  .time = clock_wall(),
                                                  .job = controller->job.identity.job,
                                                  .text = SUSPECT_TEXT_SILENT};
    snprintf(accusation->evidence.node, sizeof(accusation->evidence.node), "%s", node);
    if (work_queue_add(journal_queue(controller), file_accusation, free, accusation) < 0)
        free(accusation);
}

static void attempt_ended(struct mesh *mesh)
{
    uint32_t lost = 0;

    for (uint32_t i = 0; i < mesh->node_count; i++)
        lost += mesh->nodes[i].contact == CONTACT_LOST;
    if (mesh->launcher_awaited || mesh->passive || !silence_is_evidence(lost, mesh->node_count))
        return;
    for (uint32_t i = 0; i < mesh->node_count; i++) {
        if (mesh->nodes[i].contact == CONTACT_LOST)
            accuse(mesh->controller, mesh->nodes[i].name);
    }
}

const struct service accuser_service = {.attempt_ended = attempt_ended};
