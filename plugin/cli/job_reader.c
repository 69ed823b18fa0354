/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/job_reader.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/status/status.h"
#include "common/wire/field.h"
#include "plugin/cli/cluster_conf.h"
#include "plugin/slurm/conf.h"

/* Each search for a controller asks slurmctld, so back off while the job is pending. */
#define RETRY_FIRST (50 * MILLISECOND)
#define RETRY_MAX (2 * SECOND)

static const char *choose_job(const char *given, const char *advice)
{
    const char *job = given ? given : getenv("SLURM_JOB_ID");
    struct job_name parsed;
    struct error error;

    if (!job)
        command_fail(EXIT_USAGE,
                     "which job? Outside a job, %s: `squeue --me` and `smesh list` show yours",
                     advice);
    else if (job_name_parse(&parsed, job, &error) < 0)
        command_fail(EXIT_USAGE, "%s", error.text);
    else
        return job;
    return NULL;
}

const char *job_of_operand(const char *operand)
{
    return choose_job(operand, "give its id");
}

const char *job_of_flag(const struct command_args *args)
{
    return choose_job(args_flag(args, "job"), "add --job=JOB");
}

/* If Slurm knows the job, only the record of its current `run` counts: a requeued job that is still
 * pending has none yet. Without `run`, use the last record with that job id. `submitted`
 * distinguishes the job from an earlier one with the same id, and is 0 if it is not known. */
static void find_record(struct job_reader *reader, const struct identity *run, int64_t submitted)
{
    struct path state;
    char name[32];

    if (run)
        snprintf(name, sizeof(name), "%u", run->job);
    else
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(reader->name, "+"), reader->name);

    json_t *heads = conf_state(&state, false, NULL) == 0 ? record_list(&state, name) : NULL;
    json_t *head;
    size_t i;

    json_array_foreach(heads, i, head) {
        if ((run && field_number(head, "restarts") != run->restarts) ||
            (submitted && field_seconds(head, "submitted") != submitted))
            continue;
        record_open(&reader->record, &state, field_text(head, "folder"));
        reader->has_record = true;
        reader->id = (uint32_t)field_number(head, "job");
    }
    json_decref(heads);
}

int job_reader_open(struct job_reader *reader, struct error *error)
{
    struct job job;

    cluster_conf_load();
    job_reader_close(reader);
    *reader = (struct job_reader){.name = reader->name,
                                  .session = session_find(reader->name, error),
                                  .running = true,
                                  .retry_delay = reader->retry_delay};
    if (reader->session) {
        reader->id = session_endpoint(reader->session)->identity.job;
        return 0;
    }
    if (errno == EACCES)
        return -1;

    /* If slurmctld did not answer, asking again would only double the wait. */
    bool unanswered = errno == EIO;
    bool known = !unanswered && job_load(&job, reader->name, NULL) == 0;

    reader->running = known ? job.phase != JOB_IS_OVER : unanswered;
    reader->id = known ? job.identity.job : 0;
    find_record(reader, known ? &job.identity : NULL, known ? job.submitted : 0);
    if (known || reader->has_record)
        return 0;
    return unanswered
               ? -1
               : error_set(error,
                           "Slurm knows no job %s, and you have no record of one: see `smesh list`",
                           reader->name);
}

void job_reader_close(struct job_reader *reader)
{
    session_close(reader->session);
    reader->session = NULL;
}

const struct record *job_reader_record(struct job_reader *reader)
{
    if (reader->session && !reader->has_record)
        find_record(reader, &session_endpoint(reader->session)->identity, 0);
    return reader->has_record ? &reader->record : NULL;
}

/* For a mesh that is still recorded as running after its job has ended. */
static void mark_aborted(json_t *mesh)
{
    json_t *ranks = json_object_get(mesh, "ranks");
    struct rankset unknown = {0};
    struct rankset some = {0};

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (status_is_final(status) || status == STATUS_TIMEOUT)
            continue;
        rankset_parse(&some, field_text(ranks, status_name(status)), NULL);
        rankset_add_set(&unknown, &some);
        json_object_del(ranks, status_name(status));
    }
    if (unknown.count > 0)
        json_object_set_new(ranks, status_name(STATUS_UNKNOWN), field_from_ranks(&unknown));
    json_object_set_new(mesh, "state", json_string("aborted"));
    rankset_clear(&unknown);
    rankset_clear(&some);
}

json_t *job_reader_meshes_of_record(const struct record *record, const struct mesh_filter *filter,
                                    bool running)
{
    json_t *meshes = json_array();
    struct error error;

    for (uint32_t id = record_mesh_count(record);
         id-- > 0 && !(filter->latest && json_array_size(meshes));) {
        json_t *mesh = record_load(record, record_mesh_name(id).text, &error);

        if (!mesh && errno != ENOENT)
            command_fail(EXIT_NO, "%s", error.text);
        json_object_del(mesh, "resume");
        if (!filter->columns)
            json_object_del(mesh, "columns");
        if (!running && field_is(mesh, "state", "running"))
            mark_aborted(mesh);
        if (mesh && (!filter->name || field_is(mesh, "name", filter->name)))
            json_array_insert(meshes, 0, mesh);
        json_decref(mesh);
    }
    return meshes;
}

json_t *unpack_reply(json_t *reply, const struct message_type *type, void *body,
                     struct error *error)
{
    if (!reply || message_unpack(type, reply, body, error) == 0)
        return reply;
    json_decref(reply);
    error_prefix(error, "cannot read the controller's reply");
    errno = EINVAL;
    return NULL;
}

json_t *call_controller(const char *job, json_t *request, const struct message_type *type,
                        void *body)
{
    struct error error;

    cluster_conf_load();

    struct session *session = session_find(job, &error);
    json_t *reply =
        session ? session_call(session, json_incref(request), CONTROLLER_TIMEOUT, &error) : NULL;

    if (!session && errno == ESRCH)
        error_set(&error, "job %s has no live mesh that this host can reach: see `smesh list`",
                  job);
    reply = unpack_reply(reply, type, body, &error);
    if (!reply)
        command_fail(EXIT_NO, "%s", error.text);
    session_close(session);
    json_decref(request);
    return reply;
}

json_t *job_reader_meshes(struct job_reader *reader, const struct mesh_filter *filter,
                          struct error *error)
{
    for (int tries = 0; reader->session && tries < 2; tries++) {
        json_t *request = MESSAGE_PACK(status, .name = filter->name, .latest = filter->latest,
                                       .columns = filter->columns, .brief = filter->brief);
        json_t *reply = session_call(reader->session, request, CONTROLLER_TIMEOUT, error);
        struct msg_meshes body;

        if (unpack_reply(reply, &msg_meshes, &body, error)) {
            json_incref(body.meshes);
            json_decref(reply);
            return body.meshes;
        }
        if (errno == EINVAL || job_reader_open(reader, error) < 0)
            return NULL;
    }
    if (reader->session) {
        error_set(error, "the controller of job %s does not answer", reader->name);
        return NULL;
    }
    return reader->has_record
               ? job_reader_meshes_of_record(&reader->record, filter, reader->running)
               : json_array();
}

json_t *job_reader_events(struct job_reader *reader, int64_t *offset)
{
    if (!reader->session)
        return reader->has_record ? record_events(&reader->record, offset) : json_array();

    json_t *reply = session_call(reader->session, MESSAGE_PACK(events, .offset = *offset),
                                 CONTROLLER_TIMEOUT, NULL);
    struct msg_event_page page;

    if (!unpack_reply(reply, &msg_event_page, &page, NULL))
        return NULL;
    *offset = page.offset;
    json_incref(page.events);
    json_decref(reply);
    return page.events;
}

int job_reader_follow(struct job_reader *reader, struct error *error)
{
    if (job_reader_open(reader, error) < 0)
        return -1;
    if (!reader->session)
        return 0;

    json_t *reply = session_call(reader->session, MESSAGE_PACK(follow), CONTROLLER_TIMEOUT, NULL);

    /* The controller has just exited, so fall back to the record. */
    if (!reply) {
        job_reader_record(reader);
        job_reader_close(reader);
    }
    json_decref(reply);
    reader->retry_delay = 0;
    return 0;
}

enum follow_result job_reader_next(struct job_reader *reader, int64_t deadline, json_t **event)
{
    if (reader->session) {
        json_t *message = session_receive(reader->session, -1, deadline);
        struct msg_event pushed;

        if (!message && errno == ETIMEDOUT)
            return FOLLOW_TIMEOUT;
        MESSAGE_UNPACK(event, message, &pushed, NULL);
        *event = json_incref(pushed.event);
        json_decref(message);
        if (*event)
            return FOLLOW_EVENT;
    } else if (!reader->running) {
        return FOLLOW_OVER;
    }

    int64_t retry = clock_steady() + reader->retry_delay;

    poll(NULL, 0, clock_poll_timeout(MIN(retry, deadline)));
    if (retry >= deadline)
        return FOLLOW_TIMEOUT;
    reader->retry_delay =
        reader->retry_delay < RETRY_MAX ? reader->retry_delay * 5 / 4 + RETRY_FIRST / 2 : RETRY_MAX;
    job_reader_follow(reader, NULL);
    return FOLLOW_GAP;
}
