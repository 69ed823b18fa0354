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

/* The same, but starts the controller on this host if the job runs and has none. `anchor` is the
 * process that ends with the job, or 0 to look for it among the caller's ancestors. */
struct session *session_start(const char *job, pid_t owner_pid, struct error *error);

/* The same, for one who had a session when the job had been requeued `restarts` times. It neither
 * joins nor starts the controller of a later run, but fails with errno ESRCH. */
struct session *session_resume(const char *job, pid_t owner_pid, uint32_t restarts,
                               struct error *error);

void session_close(struct session *session);

const struct identity *session_identity(const struct session *session);

/* Where the controller is. The host is "" if it is this one. */
const char *session_host(const struct session *session);
uint16_t session_port(const struct session *session);

/* Asks for a heartbeat, and returns when anything was last heard, on the steady clock. */
int64_t session_ping(struct session *session);

/* Closes the session, and kills a controller on this host, so that another can take its place. */
void session_kill(struct session *session);

/* Sends {"type": ...}, whose reference it takes, and returns the reply. On failure it returns NULL,
 * with errno EINVAL if the controller refused, ETIMEDOUT, or another if the connection is gone. */
json_t *session_call(struct session *session, json_t *request, int64_t timeout,
                     struct error *error);

/* The next message that the controller pushed. NULL with errno ETIMEDOUT when the steady clock
 * reaches `deadline`, EINTR when `wake` (a descriptor, or -1) is readable, ECONNRESET at the end.
 */
json_t *session_receive(struct session *session, int wake, int64_t deadline);
