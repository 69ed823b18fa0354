/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Reads the end of a rank's stderr as sanitized lines, which the caller frees. Returns NULL if that
 * is not known: on a terminal, or in a file that other ranks write too. */
char *tail_read(const struct rank *rank);
