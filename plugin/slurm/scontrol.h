/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Runs scontrol and parses its output, for what libslurm's public interface does not give. */

#include "common/pool/offers.h"

/* Adds to `offers` what a job has on each of its nodes, from `scontrol --details show job`. */
int scontrol_load_job(uint32_t job, struct offers *offers, struct error *error);

/* The same from that command's output, which may also show the job's other components, or the
 * other elements of its array. It modifies `text`, which may be NULL. */
int scontrol_parse_job(char *text, uint32_t job, struct offers *offers, struct error *error);

/* Whether, in the output of `scontrol show config`, the value of `key` contains `word`. */
bool scontrol_config_has(const char *config, const char *key, const char *word);

/* Whether a step can open only the devices that Slurm gave it, or that cannot be ruled out. */
bool scontrol_devices_are_constrained(void);
