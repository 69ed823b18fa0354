/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Runs smesh-sampler for as long as samples are asked for, and no longer. */
struct sampling;

/* Gets the reference to a message for the controller: {round, survey}, or {error} when all open
 * rounds have failed. */
typedef void sampling_listener(struct agent *agent, json_t *result);

struct sampling *sampling_create(struct agent *agent, sampling_listener *listener);

/* Samples the live ranks, as the controller's {round, detail} asks. */
void sampling_ask(struct sampling *sampling, const json_t *order);

/* Holds up the agent until all that was asked for is answered, or for `patience`. */
void sampling_await(struct sampling *sampling, int64_t timeout);
