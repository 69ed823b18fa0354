/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/client/session.h"

/* A session that outlives controllers. When the controller dies or stops answering, the tether
 * starts another and repeats its greeting, which is a request that is harmless to send twice. */
struct reconnect;

/* Takes the reference to `greeting`, and gives its reply. See session_start for the rest. */
struct reconnect *reconnect_open(const char *job, pid_t owner_pid, json_t *greeting, json_t **reply,
                                 struct error *error);
void reconnect_close(struct reconnect *reconnect);

/* The present session, or NULL while there is none. */
struct session *reconnect_session(const struct reconnect *reconnect);

/* Like session_call, but sends the request again to a new controller until `timeout`. */
json_t *reconnect_call(struct reconnect *reconnect, json_t *request, int64_t timeout,
                       struct error *error);

/* Like session_receive, but the connection's end is mended and not reported. The reply to a
 * repeated greeting comes as a message of type "greeted". */
json_t *reconnect_receive(struct reconnect *reconnect, int wake, int64_t deadline);
