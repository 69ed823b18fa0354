/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/suspects_child.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "common/restart/suspect_file.h"
#include "plugin/proto/launcher.h"
#include "plugin/slurm/conf.h"

#define READ_TIMEOUT (2 * SECOND)
#define ADD_TIMEOUT (4 * SECOND) /* of which the file's lock may take two */
#define OUTPUT_MAX (SUSPECT_ENTRIES_MAX * sizeof(struct suspect_entry) * 2)

static int run_child(const char *verb, const char *text, int64_t timeout, struct text *out,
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

struct suspect_list suspects_child_load(const struct launcher *launcher)
{
    struct suspect_list suspects = {0};
    struct text out = {0};
    struct error error;

    if (run_child("print", NULL, READ_TIMEOUT, &out, &error) < 0 ||
        (out.length && suspect_list_parse(&suspects, out.data, &error) < 0))
        launcher_print(launcher, "the spares are chosen without regard to suspects: %s",
                       error.text);
    text_clear(&out);
    return suspects;
}

void suspects_child_add(const struct launcher *launcher, const char *node,
                        enum suspect_reason reason, const char *format, ...)
{
    struct suspect_entry evidence = {.reason = reason, .time = clock_wall()};
    struct text text = {0};
    struct text out = {0};
    struct error error;
    va_list arguments;

    evidence.job = launcher_job_id(launcher);
    snprintf(evidence.node, sizeof(evidence.node), "%s", node);
    va_start(arguments, format);
    vsnprintf(evidence.text, sizeof(evidence.text), format, arguments);
    va_end(arguments);
    suspect_list_format(&(struct suspect_list){.evidence = &evidence, .count = 1}, &text);
    if (run_child("add", text_string(&text), ADD_TIMEOUT, &out, &error) < 0)
        launcher_print(launcher, "the evidence against %s is not kept: %s", node, error.text);
    text_clear(&text);
    text_clear(&out);
}

static int print_list(struct suspect_list *suspects, struct error *error)
{
    struct text text = {0};
    struct path directory;

    if (conf_state(&directory, false, NULL) == 0 &&
        suspect_file_load(suspects, directory.text, error) < 0)
        return -1;
    suspect_list_format(suspects, &text);
    fputs(text_string(&text), stdout);
    text_clear(&text);
    return 0;
}

static int add_entry(struct suspect_list *suspects, char *text, struct error *error)
{
    struct path directory;

    if (suspect_list_parse(suspects, text, error) < 0 || conf_state(&directory, true, error) < 0)
        return -1;
    return suspects->count ? suspect_file_add(directory.text, suspects->evidence, error) : 0;
}

int suspects_child_main(int argc, char **argv)
{
    struct suspect_list suspects = {0};
    struct error error;
    int result = argc == 2 && strcmp(argv[0], "add") == 0 ? add_entry(&suspects, argv[1], &error)
                                                          : print_list(&suspects, &error);

    if (result < 0)
        fputs(error.text, stdout);
    suspect_list_clear(&suspects);
    return result < 0;
}
