/* SPDX-License-Identifier: MIT */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "contrib/libsmesh/claim.h"
#include "contrib/libsmesh/memory.h"
#include "contrib/libsmesh/smesh.h"
#include "contrib/libsmesh/stage.h"

/* One save on its way to the disk. While the thread runs, it alone touches this and the manifest.
 */
struct writer {
    pthread_t thread;
    bool running;
    int64_t boundary;
    struct stage whole;
    struct stage growth;
    struct byteplan_scope grown; /* what `growth` holds */
    off_t growth_end;            /* of the last good record in this epoch's file */
    bool must_mend;              /* a growth file that was restored has only one whole copy */
    bool unsynced;               /* the last part has its name, which may not be durable */
    int error_number;            /* of a failure that the program has not been told of, or 0 */
    struct error error;
};

struct smesh_checkpoint {
    pid_t pid;
    struct folder folder;
    struct claim claim;
    struct memory memory;
    struct manifest manifest; /* of the last part written or restored; boundary 0 before that */
    struct writer writer;
    _Atomic int keep;
    bool begun;     /* it has been restored or saved */
    int64_t wanted; /* the last boundary that the program asked to save */
};

/* Collective. Fills the memory and the manifest from the folder's newest whole boundary. */
int restore_newest(struct smesh_checkpoint *checkpoint, struct error *error);

/* Gets the memory for saves ready, behind the program's back. */
void writer_prepare(struct smesh_checkpoint *checkpoint);

/* Copies the live bytes, takes the folder if need be, and starts to write them. No write may be
 * running. */
int writer_start(struct smesh_checkpoint *checkpoint, int64_t boundary, struct error *error);

/* Waits for the write, if there is one. A failure is reported once. */
int writer_finish(struct smesh_checkpoint *checkpoint, struct error *error);

/* Waits for the write, and fails unless this rank's last part is durable. */
int writer_flush(struct smesh_checkpoint *checkpoint, struct error *error);

/* On rank 0, removes the boundaries that are no longer needed. */
void writer_prune(const struct smesh_checkpoint *checkpoint);
