/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/site.h"
#include "plugin/cli/doctor/findings.h"

/* Checks of the host that they run on: the doctor's own, or a node. */

/* Judges the answer of the plugin (plugin/proto/variables.h), which is NULL if none came, and fills
 * in `site` from it. `version` is the one that it should have. Returns whether there is a plugin;
 * if not, the state folder cannot be checked.
 */
bool host_check_plugin(struct findings *findings, const char *signature, const char *version,
                       struct site *site);

void host_check_programs(struct findings *findings);
void host_check_ptrace(struct findings *findings);

/* Returns whether munged works. */
bool host_check_munge(struct findings *findings);

/* A new credential for host_check_credential on another host, or NULL. */
char *host_make_credential(struct error *error);
int host_check_credential(const char *credential, struct error *error);

/* Makes the user's state folder as a job would, and tries to write in it. Returns whether that
 * worked, and then `marker` is the path there of the file that `doctor_host` leaves as its mark. */
bool host_check_state(struct findings *findings, const struct site *site, const char *doctor_host,
                      char marker[PATH_MAX]);
