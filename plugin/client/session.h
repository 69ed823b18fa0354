/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/text/error.h"
#include "plugin/slurm/job.h"

/* A blocking, authenticated connection to a job's controller. */
struct session;

/* Connects to the controller of the job that squeue calls `job`. Where there is none, returns NULL
 * with errno ESRCH. */
struct session *session_find(const char *job, struct error *error);

/* The same, but starts the controller on this host if the job runs and has none. `owner_pid` is the
 * process that exits with the job, or 0 to look for it among the caller's ancestors. */
struct session *session_start(const char *job, pid_t owner_pid, struct error *error);

/* The same, for a client whose last session was with the job's run number `restarts`. If the job
 * has been requeued since, it fails with errno ESRCH. -1 accepts any run. */
struct session *session_resume(const char *job, pid_t owner_pid, int64_t restarts,
                               struct error *error);

void session_close(struct session *session);

const struct identity *session_identity(const struct session *session);

/* Where the controller is. The host is "" for this host. */
const char *session_host(const struct session *session);
uint16_t session_port(const struct session *session);

/* Asks for a heartbeat. Returns the time, on the steady clock, when data last arrived. */
int64_t session_ping(struct session *session);

/* Closes the session, and kills a controller on this host, so that another can take its place. */
void session_kill(struct session *session);

/* Sends a request from MESSAGE_PACK, whose reference it takes, and returns the reply for
 * MESSAGE_UNPACK. Returns NULL with errno EINVAL if the controller refused, ETIMEDOUT on a timeout,
 * or another value if the connection is lost. */
json_t *session_call(struct session *session, json_t *request, int64_t timeout,
                     struct error *error);

/* The next message that the controller pushed. NULL with errno ETIMEDOUT when the steady clock
 * reaches `deadline`, EINTR when `wake` (a descriptor, or -1) is readable, or ECONNRESET if the
 * connection is lost. */
json_t *session_receive(struct session *session, int wake, int64_t deadline);
