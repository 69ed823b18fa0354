/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdint.h>

/* Runs a step that does nothing on one of a job's nodes, and returns its number, or -1. Slurm
 * forgets a step when it ends, so only the next number shows how many there have been. It blocks:
 * call it on a worker. */
int64_t step_probe(uint32_t job, const char *node);
