/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The signs of progress that are cheap to see: a notify message, I/O by the main thread of a rank's
 * program, a script's next command, and I/O by anything in a rank that is more than a trickle. */
struct signs;

struct signs *signs_create(const struct agent *agent);

/* Whether any rank has shown one since the last look. */
bool signs_look(struct signs *signs, int64_t now);
