/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/status/status.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/cli/cluster.h"

static const char *choose_job(const char *given, const char *cure)
{
    const char *job = given ? given : getenv("SLURM_JOB_ID");
    struct job_name parsed;
    struct error error;

    if (!job)
        call_fail(EXIT_USAGE,
                  "which job? Outside a job, %s: `squeue --me` and `smesh list` show yours", cure);
    else if (job_name_parse(&parsed, job, &error) < 0)
        call_fail(EXIT_USAGE, "%s", error.text);
    else
        return job;
    return NULL;
}

const char *target_job(const char *operand)
{
    return choose_job(operand, "give its id");
}

const char *target_job_of_flag(const struct call *call)
{
    return choose_job(call_flag(call, "job"), "add --job=JOB");
}

/* Of a job that Slurm knows, only the record of its present run will do: a requeued job that is
 * waiting has none yet. Without `run`, it is the last record with the target's name. `submitted`
 * tells the job from an earlier one with its id, and is 0 if it is not known. */
static void find_record(struct target *target, const struct identity *run, int64_t submitted)
{
    struct path state;
    char name[32];

    if (run)
        snprintf(name, sizeof(name), "%u", run->job);
    else
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(target->name, "+"), target->name);

    json_t *heads = cluster_state(&state, NULL) == 0 ? record_list(&state, name) : NULL;
    json_t *head;
    size_t i;

    json_array_foreach(heads, i, head) {
        if ((run && field_number(head, "restarts") != run->restarts) ||
            (submitted && field_seconds(head, "submitted") != submitted))
            continue;
        record_open(&target->record, &state, field_text(head, "folder"));
        target->has_record = true;
        target->id = (uint32_t)field_number(head, "job");
    }
    json_decref(heads);
}

int target_open(struct target *target, struct error *error)
{
    struct job job;

    cluster_load();
    target_close(target);
    *target = (struct target){
        .name = target->name, .session = session_find(target->name, error), .running = true};
    if (target->session) {
        target->id = session_identity(target->session)->job;
        return 0;
    }
    if (errno == EACCES)
        return -1;

    /* If slurmctld did not answer, a second question would only double the wait. */
    bool unanswered = errno == EIO;
    bool known = !unanswered && job_load(&job, target->name, NULL) == 0;

    target->running = known ? job.phase != JOB_IS_OVER : unanswered;
    target->id = known ? job.identity.job : 0;
    find_record(target, known ? &job.identity : NULL, known ? job.submitted : 0);
    if (known || target->has_record)
        return 0;
    return unanswered
               ? -1
               : error_set(error,
                           "Slurm knows no job %s, and you have no record of one: see `smesh list`",
                           target->name);
}

void target_close(struct target *target)
{
    session_close(target->session);
    target->session = NULL;
}

const struct record *target_record(struct target *target)
{
    if (target->session && !target->has_record)
        find_record(target, session_identity(target->session), 0);
    return target->has_record ? &target->record : NULL;
}

/* The job has ended and its controller was not able to say how. */
static void cut_short(json_t *mesh)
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

json_t *target_recorded(const struct record *record, const struct choice *choice, bool running)
{
    json_t *meshes = json_array();
    struct error error;

    for (uint32_t id = record_mesh_count(record);
         id-- > 0 && !(choice->latest && json_array_size(meshes));) {
        json_t *mesh = record_load(record, record_mesh_name(id).text, &error);

        if (!mesh && errno != ENOENT)
            call_fail(EXIT_NO, "%s", error.text);
        json_object_del(mesh, "resume");
        if (!choice->columns)
            json_object_del(mesh, "columns");
        if (!running && field_is(mesh, "state", "running"))
            cut_short(mesh);
        if (mesh && (!choice->name || field_is(mesh, "name", choice->name)))
            json_array_insert(meshes, 0, mesh);
        json_decref(mesh);
    }
    return meshes;
}

/* Returns one field of the reply, or NULL with errno as for session_call. */
static json_t *ask_for(struct target *target, json_t *request, const char *key, int64_t *offset,
                       struct error *error)
{
    json_t *reply = session_call(target->session, request, TARGET_TIMEOUT, error);
    json_t *value = json_incref(json_object_get(reply, key));

    if (reply && offset)
        *offset = field_number(reply, "offset");
    json_decref(reply);
    return value;
}

json_t *target_meshes(struct target *target, const struct choice *choice, struct error *error)
{
    for (int tries = 0; target->session && tries < 2; tries++) {
        json_t *meshes =
            ask_for(target,
                    json_pack("{ss ss* sb sb sb}", "type", "status", "name", choice->name, "latest",
                              choice->latest, "long", choice->columns, "brief", choice->brief),
                    "meshes", NULL, error);

        if (meshes || errno == EINVAL)
            return meshes;
        if (target_open(target, error) < 0)
            return NULL;
    }
    if (target->session) {
        error_set(error, "the controller of job %s does not answer", target->name);
        return NULL;
    }
    return target->has_record ? target_recorded(&target->record, choice, target->running)
                              : json_array();
}

json_t *target_events(struct target *target, int64_t *offset)
{
    if (target->session)
        return ask_for(target,
                       json_pack("{ss sI}", "type", "events", "offset", (json_int_t)*offset),
                       "events", offset, NULL);
    return target->has_record ? record_events(&target->record, offset) : json_array();
}

json_t *target_ask(const char *job, json_t *request, int *status)
{
    struct error error;

    cluster_load();

    struct session *session = session_find(job, &error);
    json_t *reply =
        session ? session_call(session, json_incref(request), TARGET_TIMEOUT, &error) : NULL;

    if (!session && errno == ESRCH)
        error_set(&error, "job %s has no live mesh that this host can reach: see `smesh list`",
                  job);
    if (!reply)
        *status = call_fail(EXIT_NO, "%s", error.text);
    session_close(session);
    json_decref(request);
    return reply;
}
