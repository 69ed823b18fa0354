/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/command.h"
#include "common/record/record.h"
#include "plugin/client/session.h"

#define TARGET_TIMEOUT (30 * SECOND)

/* JOB, or if `operand` is NULL the job that we are in. NULL after printing a usage error. */
const char *target_job(const char *operand);

/* The same, for a command that has --job. */
const char *target_job_of_flag(const struct call *call);

/* A job that is being asked about: through its controller, or its record once that has gone. */
struct target {
    const char *name;
    struct session *session; /* NULL if there is no controller */
    bool has_record;
    struct record record;
    uint32_t id;  /* 0 if not known */
    bool running; /* or still to run, as far as Slurm has said */
};

/* Finds the controller, the record, or else that the job has neither yet. Fails if there is no such
 * job, or it is another user's. Start from {.name = JOB}; it may be called again. */
int target_open(struct target *target, struct error *error);
void target_close(struct target *target);

/* The record of an open target, also while it has a controller; NULL if this host sees none. */
const struct record *target_record(struct target *target);

/* Which meshes target_meshes gives. */
struct choice {
    const char *name; /* or NULL for all */
    bool latest;      /* the live ones, or if there are none the last */
    bool brief;       /* the layout is not needed, which is most of a large mesh */
    bool columns;     /* with what there is for each rank */
};

/* An array of meshes, oldest first, or NULL. It opens the target again if its controller has gone.
 */
json_t *target_meshes(struct target *target, const struct choice *choice, struct error *error);

/* The events from `*offset` on, a page at a time. */
json_t *target_events(struct target *target, int64_t *offset);

/* Sends a request, whose reference it takes, to the job's controller. Returns its reply, or NULL
 * after printing why not, with `*status` set to the exit status. */
json_t *target_ask(const char *job, json_t *request, int *status);

/* All the meshes in a record. If the job is not `running`, none of them is. One that cannot be read
 * is named on stderr, and left out. */
json_t *target_recorded(const struct record *record, const struct choice *choice, bool running);
