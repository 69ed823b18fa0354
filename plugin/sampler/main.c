/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-sampler looks at a node's ranks for its agent. It is a program of its own so that the agent
 * stays small, and so that a crash in libdw costs one round of samples and nothing else.
 *
 * For each line {"ranks": [[RANK, PID], ...], "detail": N, "limit": N, "gentle": BOOL, "round": N}
 * on its input it writes a line with a survey, which repeats the round. It ends with its input. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <uthash.h>

#include "common/hang/sample_set.h"
#include "common/wire/field.h"
#include "plugin/sampler/subject.h"

struct known {
    pid_t pid;
    struct subject *subject;
    UT_hash_handle hh;
};

/* Takes the rank out of `table`, or makes it anew. */
static struct known *take(struct known **table, uint32_t rank, pid_t pid)
{
    struct known *known;

    HASH_FIND_INT(*table, &pid, known);
    if (known) {
        HASH_DEL(*table, known);
        return known;
    }
    known = calloc(1, sizeof(*known));
    if (!known || !(known->subject = subject_create(rank, pid)))
        exit(EXIT_FAILURE);
    known->pid = pid;
    return known;
}

static void forget(struct known *table)
{
    struct known *known = table;

    HASH_CLEAR(hh, table);
    while (known) {
        struct known *next = known->hh.next;

        subject_destroy(known->subject);
        free(known);
        known = next;
    }
}

/* Returns the table of the ranks that were asked for, and frees the rest of `table`. */
static struct known *answer(const json_t *request, struct known *table)
{
    struct known *asked = NULL;
    struct orders orders = {(enum detail)field_number(request, "detail"),
                            field_number(request, "limit"), field_flag(request, "gentle")};
    json_t *survey = sample_set_create();
    json_t *pair;
    size_t i;

    json_array_foreach(json_object_get(request, "ranks"), i, pair) {
        struct known *known = take(&table, (uint32_t)json_integer_value(json_array_get(pair, 0)),
                                   (pid_t)json_integer_value(json_array_get(pair, 1)));

        HASH_ADD_INT(asked, pid, known);
        subject_sample(known->subject, &orders, survey);
    }
    json_object_set(survey, "round", json_object_get(request, "round"));
    json_dumpf(survey, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(survey);
    forget(table);
    return asked;
}

int main(void)
{
    struct known *table = NULL;
    char *line = NULL;
    size_t room = 0;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    while (fflush(stdout) == 0 && getline(&line, &room, stdin) > 0) {
        json_t *request = json_loads(line, 0, NULL);

        table = answer(request, table);
        json_decref(request);
    }
    forget(table);
    free(line);
    return EXIT_SUCCESS;
}
