/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/client/session.h"

/* A session that survives its controller. When the controller dies or stops answering, this starts
 * another and repeats the opening request, which must be safe to send twice. */
struct reconnect;

/* Takes the reference to `request`, and stores its reply in `*reply`. See session_start for the
 * other arguments. */
struct reconnect *reconnect_open(const char *job, pid_t owner_pid, json_t *request, json_t **reply,
                                 struct error *error);
void reconnect_close(struct reconnect *reconnect);

/* The current session, or NULL while there is none. */
struct session *reconnect_session(const struct reconnect *reconnect);

/* Like session_call, but sends the request again to a new controller until `timeout`. */
json_t *reconnect_call(struct reconnect *reconnect, json_t *request, int64_t timeout,
                       struct error *error);

/* Like session_receive, but reconnects when the connection is lost. It then returns the new reply
 * to the opening request, which reconnect_is_reopened distinguishes from other messages. */
json_t *reconnect_receive(struct reconnect *reconnect, int wake, int64_t deadline);
bool reconnect_is_reopened(const json_t *message);
