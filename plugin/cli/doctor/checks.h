/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/site.h"
#include "common/os/path.h"
#include "plugin/cli/doctor/findings.h"

/* The checks that doctor runs on its own host. All but check_scheduler also run on each node. */

/* Checks the plugin's reply to the version probe (plugin/proto/variables.h), which is NULL if there
 * was none, and fills in `site` from it. `version` is the expected one. Returns whether the plugin
 * is loaded; if it is not, the state directory cannot be checked. */
bool check_plugin(struct findings *findings, const char *version_line, const char *version,
                  struct site *site);

void check_programs(struct findings *findings);
void check_ptrace(struct findings *findings);

/* Returns whether munged works. */
bool check_munge(struct findings *findings);

/* A new munge credential for check_credential on another host, or NULL. */
char *check_make_credential(struct error *error);
int check_credential(const char *credential, struct error *error);

/* Creates the user's state directory as a job would, and tries to write in it. Returns whether that
 * worked, and then sets `marker` to the path of the file that `doctor_host` leaves there. */
bool check_state(struct findings *findings, const struct site *site, const char *doctor_host,
                 struct path *marker);

/* Checks the scheduler plugins against what slurmctld has loaded. Returns whether it answered. */
bool check_scheduler(struct findings *findings);
