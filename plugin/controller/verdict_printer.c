/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/verdict_printer.h"

#include "common/os/timer.h"
#include "common/verdict/format.h"
#include "plugin/controller/attempt.h"

/* The verdict of a mesh that is ending waits this long for srun's end, to be the last output. */
#define PRINT_DELAY (2 * SECOND)
#define PRINTS_MAX 10

struct verdict_printer {
    struct event *timer;
    struct verdict *last;
    bool due;
    int count;
};

const struct verdict *verdict_printer_last(const struct mesh *mesh)
{
    return mesh->services.printer->last;
}

void verdict_printer_set_last(struct mesh *mesh, const struct verdict *verdict)
{
    verdict_destroy(mesh->services.printer->last);
    mesh->services.printer->last = verdict_copy(verdict);
}

/* Whether a respawn is left for some culprit, or the verdict names none. */
static bool culprit_may_respawn(const struct mesh *mesh)
{
    const struct rankset *culprit = &mesh->verdict->culprit;
    int64_t restarts = settings_number(&mesh->settings, SETTING_RESTARTS);

    for (uint32_t r = rankset_next(culprit, 0); r < mesh->size; r = rankset_next(culprit, r + 1)) {
        const struct rank *rank = &mesh->ranks[r];

        if (!rank->exit_known || (!rank->task_ended && rank->incarnation < restarts))
            return true;
    }
    return culprit->count == 0;
}

void verdict_printer_flush(struct mesh *mesh)
{
    struct verdict_printer *printer = mesh->services.printer;
    const char *job = mesh->controller->job.label;
    bool due = printer->due && mesh->verdict && verdict_differs(mesh->verdict, printer->last);

    printer->due = false;
    if (due && ++printer->count == PRINTS_MAX + 1)
        mesh_print(mesh, "more verdicts follow in `smesh events %s`", job);
    if (!due || printer->count > PRINTS_MAX)
        return;

    struct rankset stopped = mesh_stopped_ranks(mesh);
    struct text block = {0};

    verdict_printer_set_last(mesh, mesh->verdict);
    verdict_format(mesh->verdict, mesh->name, &stopped, &block);
    if (settings_policy(&mesh->settings, SETTING_ON_FAILURE)->respawns &&
        mesh->verdict->kind == VERDICT_FAILURE && culprit_may_respawn(mesh))
        text_add(&block, "mesh %s: a failed rank runs again, up to %s time%s\n", mesh->name,
                 settings_text(&mesh->settings, SETTING_RESTARTS),
                 settings_number(&mesh->settings, SETTING_RESTARTS) == 1 ? "" : "s");
    text_add(&block, "mesh %s: more with `smesh status %s --long`\n", mesh->name, job);
    mesh_print_lines(mesh, text_string(&block));
    rankset_clear(&stopped);
    text_clear(&block);
}

void verdict_printer_request(struct mesh *mesh)
{
    mesh->services.printer->due = true;
    if (mesh->abort.by || mesh_live_count(mesh) == 0)
        timer_arm_once(mesh->services.printer->timer, PRINT_DELAY);
    else
        verdict_printer_flush(mesh);
}

/* An earlier controller has printed its verdict, unless the abort had it held back. */
static void attempt_began(struct mesh *mesh)
{
    struct verdict_printer *printer = attempt_alloc(mesh, sizeof(*printer));

    mesh->services.printer = printer;
    printer->timer = attempt_timer(mesh, verdict_printer_flush);
    printer->due = mesh->abort.by == ABORT_BY_VERDICT;
    printer->last = verdict_copy(mesh->abort.by ? NULL : mesh->verdict);
}

static void attempt_freed(struct mesh *mesh)
{
    verdict_destroy(mesh->services.printer->last);
}

const struct service verdict_printer_service = {.attempt_began = attempt_began,
                                                .attempt_freed = attempt_freed};
