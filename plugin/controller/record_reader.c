/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/record_reader.h"

#include <errno.h>

#include "common/os/clock.h"
#include "common/record/append_log.h"
#include "common/wire/field.h"

/* The timeout for opening the record, and then for each read. srun gives its mesh 8 s to open. */
#define TIMEOUT (2 * SECOND)
#define TIMEOUT_IF_EXPECTED (4 * SECOND)

/* Returns the live meshes, and adds the step of each closed mesh to `closed_steps`. */
static json_t *read_meshes(const struct record *record, uint32_t count, json_t *closed_steps,
                           atomic_uint *progress)
{
    json_t *meshes = json_array();

    for (uint32_t id = 0; id < count; id++) {
        json_t *view = record_load(record, record_mesh_name(id).text, NULL);

        if (json_object_get(view, "resume"))
            json_array_append_new(meshes, json_pack("{sI sO}", "id", (json_int_t)id, "view", view));
        else
            json_array_append(closed_steps, json_object_get(view, "step"));
        json_decref(view);
        (*progress)++;
    }
    return meshes;
}

static bool is_event_of(const json_t *event, const json_t *meshes)
{
    for (size_t i = 0; json_object_get(event, "step") && i < json_array_size(meshes); i++) {
        const json_t *view = json_object_get(json_array_get(meshes, i), "view");

        if (field_number(view, "step") == field_number(event, "step"))
            return true;
    }
    return false;
}

static json_t *read_live_events(const struct record *record, const json_t *meshes,
                                atomic_uint *progress)
{
    json_t *kept = json_array();
    int64_t offset = 0;

    for (int64_t before = -1; json_array_size(meshes) > 0 && offset > before;) {
        before = offset;

        json_t *events = record_events(record, &offset);
        json_t *event;
        size_t i;

        json_array_foreach(events, i, event) {
            if (is_event_of(event, meshes))
                json_array_append(kept, event);
        }
        json_decref(events);
        (*progress)++;
    }
    return kept;
}

json_t *record_read_live(const struct record *record, atomic_uint *progress)
{
    json_t *head = record_load(record, "job", NULL);
    uint32_t count = record_mesh_count(record);

    if (!head && count == 0)
        return NULL;

    json_t *closed_steps = json_array();
    json_t *meshes = read_meshes(record, count, closed_steps, progress);

    return json_pack("{so* so* so sI so so so}", "job", head, "options",
                     record_load(record, "options", NULL), "pool", append_log_read(record, "pool"),
                     "mesh_count", (json_int_t)count, "meshes", meshes, "closed_steps",
                     closed_steps, "events", read_live_events(record, meshes, progress));
}

static void *run(void *arg)
{
    struct record_reader *reader = arg;
    const struct job *job = &reader->controller->job;
    struct path state;

    reader->result = state_directory(&state, reader->controller->site.state_dir,
                                     job->identity.cluster, true, &reader->error);
    if (reader->result == 0)
        reader->result =
            record_create(&reader->record, &state, &job->identity, job->submitted, &reader->error);
    if (reader->result == 0)
        reader->found = record_read_live(&reader->record, &reader->progress);
    return NULL;
}

int record_reader_start(struct record_reader *reader, struct error *error)
{
    errno = pthread_create(&reader->thread, NULL, run, reader);
    return errno ? error_errno(error, "cannot start a thread") : 0;
}

bool record_reader_await(struct record_reader *reader, bool expected)
{
    unsigned seen = 0;

    for (;;) {
        int64_t until = clock_wall() + (expected ? TIMEOUT_IF_EXPECTED : TIMEOUT);
        struct timespec deadline = {until / SECOND, until % SECOND * 1000};

        if (pthread_timedjoin_np(reader->thread, NULL, &deadline) == 0)
            return true;
        if (reader->progress == seen)
            return false;
        seen = reader->progress;
    }
}
