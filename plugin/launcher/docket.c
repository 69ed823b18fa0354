/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/docket.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "common/record/state.h"
#include "common/restart/suspects.h"
#include "plugin/launcher/handover.h"
#include "plugin/slurm/conf.h"

#define READ_TIMEOUT (2 * SECOND)
#define ADD_TIMEOUT (4 * SECOND) /* of which the file's lock may take two */
#define OUTPUT_MAX (SUSPICION_EVIDENCE_MAX * sizeof(struct evidence) * 2)

static int run(const char *verb, const char *text, int64_t timeout, struct text *out,
               struct error *error)
{
    static bool hung;
    char *argv[] = {LAUNCHER, "suspects", (char *)verb, (char *)text, NULL};
    int status = hung ? -1 : spawn_capture(argv, false, timeout, OUTPUT_MAX, out);

    hung = hung || (status < 0 && errno == ETIMEDOUT);
    if (hung)
        return error_set(error, "the state folder does not answer");
    if (status < 0)
        return error_errno(error, "cannot run %s", LAUNCHER);
    return status == 0 ? 0 : error_set(error, "%s", text_string(out));
}

struct suspicion docket_read(const struct launch *launch)
{
    struct suspicion suspicion = {0};
    struct text out = {0};
    struct error error;

    if (run("print", NULL, READ_TIMEOUT, &out, &error) < 0 ||
        (out.length && suspicion_parse(&suspicion, out.data, &error) < 0))
        launch_say(launch, "the spares are chosen without regard to suspects: %s", error.text);
    text_clear(&out);
    return suspicion;
}

void docket_add(const struct launch *launch, const char *node, enum charge charge,
                const char *format, ...)
{
    struct evidence evidence = {.charge = charge, .time = clock_wall()};
    struct text text = {0};
    struct text out = {0};
    struct error error;
    va_list arguments;

    evidence.job = launch_job_id(launch);
    snprintf(evidence.node, sizeof(evidence.node), "%s", node);
    va_start(arguments, format);
    vsnprintf(evidence.text, sizeof(evidence.text), format, arguments);
    va_end(arguments);
    suspicion_format(&(struct suspicion){.evidence = &evidence, .count = 1}, &text);
    if (run("add", text_string(&text), ADD_TIMEOUT, &out, &error) < 0)
        launch_say(launch, "the evidence against %s is not kept: %s", node, error.text);
    text_clear(&text);
    text_clear(&out);
}

static int print(const struct site *site, struct suspicion *suspicion, struct error *error)
{
    struct text text = {0};
    struct path folder;

    if (state_folder(&folder, site->state_dir, conf_cluster(), false, NULL) == 0 &&
        suspects_load(suspicion, folder.text, error) < 0)
        return -1;
    suspicion_format(suspicion, &text);
    fputs(text_string(&text), stdout);
    text_clear(&text);
    return 0;
}

static int add(const struct site *site, struct suspicion *suspicion, char *text,
               struct error *error)
{
    struct path folder;

    if (suspicion_parse(suspicion, text, error) < 0 ||
        state_folder(&folder, site->state_dir, conf_cluster(), true, error) < 0)
        return -1;
    return suspicion->count ? suspects_add(folder.text, suspicion->evidence, error) : 0;
}

int docket_main(int argc, char **argv)
{
    struct suspicion suspicion = {0};
    struct error error;
    struct site site;

    conf_site(&site);

    int result = argc == 2 && strcmp(argv[0], "add") == 0 ? add(&site, &suspicion, argv[1], &error)
                                                          : print(&site, &suspicion, &error);

    if (result < 0)
        fputs(error.text, stdout);
    suspicion_clear(&suspicion);
    site_clear(&site);
    return result < 0;
}
