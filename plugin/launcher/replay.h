/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

#include "common/text/error.h"

/* Gives every attempt the same standard input. A file is wound back. What comes through a pipe is
 * passed on as it comes and kept, up to REPLAY_MAX bytes. A terminal is simply shared. */
struct replay;

#define REPLAY_MAX (64 << 20)

struct replay *replay_create(void);
void replay_destroy(struct replay *replay);

/* Returns the descriptor that an attempt is to read, which is valid until replay_end; or -1. */
int replay_begin(struct replay *replay, struct error *error);
void replay_end(struct replay *replay);

/* Whether another attempt would get all that the earlier ones got. */
bool replay_is_whole(const struct replay *replay);
