/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "tests/sim/loop.h"

/* A scripted client's connection to the controller, which behaves as plugin/client/reconnect.h
 * does: it starts a controller if there is none, kills one that stops answering, and repeats its
 * greeting and its open request on each new connection. */
struct sim_session;

/* Gets a reply, or a message that the controller has sent unasked. */
typedef void sim_handler(void *arg, const json_t *message);

/* Starts a process with a session. Both handlers may be NULL, and so may `greeting`, whose
 * reference it takes. `on_greeted` gets only the first reply to the greeting. */
struct sim_session *sim_open_session(const char *name, json_t *greeting, sim_handler *on_greeted,
                                     sim_handler *on_message, void *arg);

/* Takes the reference to `request`. `on_reply` gets NULL if there is none within `timeout`. */
void sim_call(struct sim_session *session, json_t *request, int64_t timeout, sim_handler *on_reply);

struct sim_process *sim_session_process(const struct sim_session *session);

/* The process exits. */
void sim_close_session(struct sim_session *session);
