/* SPDX-License-Identifier: MIT */
/* An open checkpoint: the private state that checkpoint.c, restore.c and save.c share. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "common/checkpoint/buffer_map.h"
#include "contrib/libsmesh/folder_ownership.h"
#include "contrib/libsmesh/smesh.h"

/* The memory that holds a copy of the states while they are written. It is reused for each save,
 * since faulting in fresh pages costs more than the copying. */
struct staging {
    char *data;
    size_t size; /* in use */
    size_t capacity;
};

/* The save that is being written. While the thread runs, only it uses this and the header. */
struct writer {
    pthread_t thread;
    bool running;
    int64_t boundary;
    struct staging whole;
    struct staging growth;
    struct byteplan_scope grown; /* what `growth` holds */
    off_t growth_end;            /* of the last good block in this epoch's growth file */
    bool must_repair;            /* a restored growth file has only one intact copy */
    bool unsynced;               /* the last part was renamed, but its directory is not synced */
    int error_number;            /* of a failure that is not reported yet, or 0 */
    struct error error;
};

struct smesh_checkpoint {
    pid_t pid;
    struct folder folder;
    struct ownership ownership;
    struct buffer_map buffers;
    struct part_header header; /* of the last part written or restored; boundary 0 before that */
    struct writer writer;
    _Atomic int keep;
    bool begun;     /* it has been restored or saved */
    int64_t wanted; /* the last boundary that the program asked to save */
};

/* Collective. Fills the program's buffers and the header from the newest intact boundary. */
int restore_newest(struct smesh_checkpoint *checkpoint, struct error *error);

/* Allocates the staging buffer, and faults its pages in on a background thread. */
void writer_prepare(struct smesh_checkpoint *checkpoint);

/* Copies the live bytes, takes ownership of the folder on the first save, and starts the writer
 * thread. No write may be running. */
int writer_start(struct smesh_checkpoint *checkpoint, int64_t boundary, struct error *error);

/* Waits for the write, if there is one. A failure is reported once. */
int writer_finish(struct smesh_checkpoint *checkpoint, struct error *error);

/* Waits for the write, and fails unless this rank's last part is durable. */
int writer_flush(struct smesh_checkpoint *checkpoint, struct error *error);

/* On rank 0, removes the boundaries that are no longer needed. */
void writer_prune(const struct smesh_checkpoint *checkpoint);

/* Waits for the write, and frees the staging buffers. */
void writer_clear(struct smesh_checkpoint *checkpoint);
