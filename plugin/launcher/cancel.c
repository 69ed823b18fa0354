/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/cancel.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/query.h"

/* How long after a rank's end Slurm may kill the step for it, on behalf of PMI or -K. */
#define REACTION_TIME (2 * SECOND)

/* One kill does not reach all nodes at the same moment. */
#define SPREAD_TIME (250 * MILLISECOND)

static const char *option(const struct invocation *srun, const char *name, const char *variable)
{
    const char *value = invocation_value(srun, name);

    return value ? value : getenv(variable);
}

static bool is_on(const char *value, bool at_site)
{
    return value ? strcmp(value, "0") != 0 : at_site;
}

static bool reacts_to_ends(const struct invocation *srun, const slurm_conf_t *site)
{
    const char *mpi = option(srun, "mpi", "SLURM_MPI_TYPE");

    if (!mpi)
        mpi = site->mpi_default;
    return (mpi && !strstr(mpi, "none")) ||
           is_on(option(srun, "kill-on-bad-exit", "SLURM_KILL_BAD_EXIT"), site->kill_on_bad_exit);
}

/* --wait kills the step that long after its first task has ended, which is mostly the culprit. */
static bool may_have_waited(const json_t *view, const struct invocation *srun,
                            const slurm_conf_t *site)
{
    const char *given = option(srun, "wait", "SLURM_WAIT");
    int64_t wait = (given ? invocation_number(given, NULL) : site->wait_time) * SECOND;
    int64_t failed =
        field_seconds(view, "started") + field_seconds(json_object_get(view, "verdict"), "after");

    return wait && field_seconds(view, "ended") - failed > wait - SECOND;
}

bool cancel_detect(const json_t *view, const struct invocation *srun)
{
    int64_t quiet = field_seconds(json_object_get(view, "abort"), "killed_after");
    slurm_conf_t *site =
        quiet > SPREAD_TIME && !*field_text(view, "lost") ? query_conf(NULL) : NULL;

    if (!site)
        return false;

    bool cancelled = !may_have_waited(view, srun, site) &&
                     (quiet > REACTION_TIME || !reacts_to_ends(srun, site));

    compat_free_conf(site);
    return cancelled;
}
