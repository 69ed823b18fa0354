/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/text/text.h"

/* Adds what an event says, for people, without its time. It may hold any bytes. */
void events_describe(const json_t *event, struct text *out);
