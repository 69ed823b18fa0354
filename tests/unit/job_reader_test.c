/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tests smesh's job reader on the sample record, with a controller that accepts a connection and
 * then exits. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "plugin/cli/cluster_conf.h"
#include "plugin/cli/job_reader.h"
#include "plugin/slurm/conf.h"

struct session {
    struct endpoint endpoint;
};

struct session *session_find(const char *job, struct error *error)
{
    static struct session session = {{.identity.job = 4217}};

    return &session;
}

const struct endpoint *session_endpoint(const struct session *session)
{
    return &session->endpoint;
}

json_t *session_call(struct session *session, json_t *request, int64_t timeout, struct error *error)
{
    json_decref(request);
    errno = ECONNRESET;
    return NULL;
}

json_t *session_receive(struct session *session, int wake, int64_t deadline)
{
    return session_call(session, NULL, 0, NULL);
}

void session_close(struct session *session)
{
}

int job_name_parse(struct job_name *parsed, const char *name, struct error *error)
{
    abort();
}

int job_load(struct job *job, const char *name, struct error *error)
{
    abort();
}

void cluster_conf_load(void)
{
}

int conf_state(struct path *state, bool create, struct error *error)
{
    *state = path_format("%s/samples/record-1", getenv("TESTS_DIR"));
    return 0;
}

static void events_come_from_the_record_if_the_controller_exits_before_following(void **state)
{
    struct job_reader reader = {.name = "4217"};
    int64_t offset = 0;

    assert_int_equal(job_reader_follow(&reader, NULL), 0);

    json_t *events = job_reader_events(&reader, &offset);

    assert_int_not_equal(json_array_size(events), 0);
    json_decref(events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_from_the_record_if_the_controller_exits_before_following),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
