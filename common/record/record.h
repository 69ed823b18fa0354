/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/record/state_directory.h"
#include "common/wire/identity.h"

/* A record is the directory JOB.RESTARTS in the state directory, which holds
 *
 *   job.json      the job's identity, its controller's epoch, and whether the record is sealed
 *   mesh-N.json   each mesh
 *   events.jsonl  each change, a line for each
 *
 * and other documents and append logs of services. Documents are replaced whole, and a line counts
 * once its newline is there, so a record can be read after a crash at any moment. A new
 * kind of file must be added to prune.c. */
struct record {
    struct path folder;
};

#define RECORD_VERSION 1

/* Opens a job's record for writing, and makes it if need be. One that an earlier job with the same
 * id left behind, as `submitted` shows, is set aside. */
int record_create(struct record *record, const struct path *state, const struct identity *identity,
                  int64_t submitted, struct error *error);

/* The same for a second, small record in this host's memory, which neither fails nor hangs with
 * the state directory. It is for the job's next controller, and is removed at the job's end. */
#define RECORD_LOCAL_PREFIX "/dev/shm/slurm-mesh."
int record_create_local(struct record *record, const struct identity *identity, int64_t submitted,
                        struct error *error);

/* Opens a record by its directory's name. */
void record_open(struct record *record, const struct path *state, const char *name);

/* The path of the record's file NAME + SUFFIX. */
struct path record_path(const struct record *record, const char *name, const char *suffix);

/* The job.json of each record, oldest first, with the directory's name added as "folder". If `job`
 * is not NULL, only those with that id or label. */
json_t *record_list(const struct path *state, const char *job);

/* Whether a directory in the state directory is named as records are. */
bool record_is_name(const char *name);

/* NAME.json. Loading fails with errno ENOENT if there is none, and refuses a later version. */
int record_store(const struct record *record, const char *name, const char *json,
                 struct error *error);
json_t *record_load(const struct record *record, const char *name, struct error *error);

/* After a power cut, a stored document is whole but may be an earlier one. One that is committed
 * stays, with the events so far. Commit "job" first, which does the same for the directory. */
int record_commit(const struct record *record, const char *name, const char *json,
                  struct error *error);

/* The text to store for a document, to which it adds the version. The caller frees it. */
char *record_encode(json_t *document);

/* The name of a mesh's document. */
struct record_name {
    char text[32];
};
struct record_name record_mesh_name(uint32_t id);

/* One more than the highest id of a stored mesh. */
uint32_t record_mesh_count(const struct record *record);

/* Appends whole lines to the events. */
int record_append(const struct record *record, const char *lines, struct error *error);

/* The events from byte `*offset` on, up to a few thousand, moving `*offset` past them. */
json_t *record_events(const struct record *record, int64_t *offset);
