/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Reads a job's meshes and events: from its controller, or from its record if there is none. */

#include "common/options/subcommand.h"
#include "common/record/record.h"
#include "plugin/client/session.h"
#include "plugin/proto/messages.h"

#define CONTROLLER_TIMEOUT (30 * SECOND)

/* The JOB operand, or if that is NULL the current job. NULL after printing a usage error. */
const char *job_of_operand(const char *operand);

/* The same, for a command that has --job. */
const char *job_of_flag(const struct command_args *args);

/* Unpacks `reply`, which may be NULL, into `body`, a struct of that type. Returns `reply`; or, if
 * it is malformed, frees it and returns NULL with errno EINVAL. */
json_t *unpack_reply(json_t *reply, const struct message_type *type, void *body,
                     struct error *error);

/* Connects to the job's controller, and sends one request, whose reference it takes. Returns as
 * unpack_reply does, but prints the error itself. */
json_t *call_controller(const char *job, json_t *request, const struct message_type *type,
                        void *body);

struct job_reader {
    const char *name;
    struct session *session; /* NULL if there is no controller */
    bool has_record;
    struct record record;
    uint32_t id;         /* 0 if not known */
    bool running;        /* or pending, as far as Slurm has said */
    int64_t retry_delay; /* before job_reader_next searches for a controller again */
};

/* Finds the controller or the record; a job may have neither yet. Fails if there is no such job, or
 * it is another user's. Start from {.name = JOB}; it may be called again. */
int job_reader_open(struct job_reader *reader, struct error *error);
void job_reader_close(struct job_reader *reader);

/* The job's record, even while it has a controller; NULL if this host cannot see one. */
const struct record *job_reader_record(struct job_reader *reader);

struct mesh_filter {
    const char *name; /* or NULL for all */
    bool latest;      /* the live meshes, or if there are none the last one */
    bool brief;       /* without the layout, which is most of a large mesh's JSON */
    bool columns;     /* with the data of each rank */
};

/* A new array of meshes, oldest first, or NULL. Reopens the job if its controller has exited. */
json_t *job_reader_meshes(struct job_reader *reader, const struct mesh_filter *filter,
                          struct error *error);

/* The same from a record. If the job is not `running`, no mesh is shown as running. A mesh that
 * cannot be read is reported on stderr, and left out. */
json_t *job_reader_meshes_of_record(const struct record *record, const struct mesh_filter *filter,
                                    bool running);

/* The next page of events from `*offset`, which it advances; NULL if the controller has exited. */
json_t *job_reader_events(struct job_reader *reader, int64_t *offset);

/* Like job_reader_open, but also subscribes to events, for job_reader_next. The subscription lasts
 * from before the controller starts until the job ends. */
int job_reader_follow(struct job_reader *reader, struct error *error);

enum follow_result {
    FOLLOW_EVENT,   /* `*event` is new, and the caller's */
    FOLLOW_GAP,     /* events may have been missed: read the job again */
    FOLLOW_TIMEOUT, /* the steady clock has reached `deadline` */
    FOLLOW_OVER,    /* the job has ended, and only its record is left */
};

enum follow_result job_reader_next(struct job_reader *reader, int64_t deadline, json_t **event);
