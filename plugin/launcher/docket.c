/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/docket.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/os/clock.h"
#include "common/record/state.h"
#include "common/restart/suspects.h"
#include "plugin/slurm/conf.h"

struct suspicion docket_read(const struct launch *launch)
{
    struct suspicion suspicion = {0};
    struct path folder;

    if (state_folder(&folder, launch->site.state_dir, conf_cluster(), false, NULL) == 0)
        suspects_load(&suspicion, folder.text, NULL);
    return suspicion;
}

void docket_add(const struct launch *launch, const char *node, enum charge charge,
                const char *format, ...)
{
    struct evidence evidence = {.charge = charge, .time = clock_wall()};
    struct path folder;
    struct error error;
    va_list arguments;

    evidence.job = launch_job_id(launch);
    snprintf(evidence.node, sizeof(evidence.node), "%s", node);
    va_start(arguments, format);
    vsnprintf(evidence.text, sizeof(evidence.text), format, arguments);
    va_end(arguments);
    if (state_folder(&folder, launch->site.state_dir, conf_cluster(), true, &error) < 0 ||
        suspects_add(folder.text, &evidence, &error) < 0)
        launch_say(launch, "the evidence against %s is not kept: %s", node, error.text);
}
