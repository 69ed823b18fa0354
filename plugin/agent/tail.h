/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* A rank's last stderr as a JSON string of harmless lines, or NULL if it is not known: on a
 * terminal, or in a file that other ranks write too. */
json_t *tail_read(const struct rank *rank);
