/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs each command of smesh on an arbitrary record. A live controller sends the same documents.
 * The input is the record's files, in the format of document.h. */
#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "common/record/state_directory.h"
#include "plugin/cli/commands.h"
#include "plugin/client/session.h"
#include "plugin/slurm/conf.h"
#include "tests/fuzz/document.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The job has ended, and Slurm no longer knows it. */
struct session *__wrap_session_find(const char *job, struct error *error)
{
    errno = ESRCH;
    return NULL;
}

int __wrap_job_load(struct job *job, const char *name, struct error *error)
{
    errno = ESRCH;
    return -1;
}

json_t *__wrap_job_list_running(uid_t uid)
{
    return json_object();
}

void __wrap_conf_load(void)
{
}

const char *__wrap_conf_cluster(void)
{
    return DOCUMENT_CLUSTER;
}

int __wrap_conf_state(struct path *state, bool create, struct error *error)
{
    return state_directory(state, "", DOCUMENT_CLUSTER, create, error);
}

/* The output must contain no terminal control characters. */
static void run(const struct command *command, const char *line)
{
    FILE *real_out = stdout;
    FILE *real_err = stderr;
    char *words = strdup(line);
    char *argv[8] = {"smesh"};
    int argc = 1;
    char *printed;
    size_t length;

    for (char *rest = words; rest;)
        argv[argc++] = strsep(&rest, " ");
    optind = 0;
    stdout = stderr = open_memstream(&printed, &length);
    command_run(command, argc, argv);
    fclose(stdout);
    stdout = real_out;
    stderr = real_err;
    assert(strlen(printed) == length && !strpbrk(printed, "\033\r\a\b"));
    free(printed);
    free(words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *files = json_loadb((const char *)data, size, 0, NULL);

    document_store_record(files);
    run(&list_command, "--all");
    run(&status_command, "4217");
    run(&status_command, "4217 --long --ranks=1-2");
    run(&status_command, "4217 --long --json");
    run(&wait_command, "4217 --for=Running --timeout=0s");
    run(&events_command, "4217");
    run(&top_command, "4217 --once");
    run(&top_command, "4217 --by=tp --json");
    run(&stacks_command, "4217 --saved --threads");
    json_decref(files);
    return 0;
}
