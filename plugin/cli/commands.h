/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The subcommands of smesh. */

#include "common/options/subcommand.h"

extern const struct command list_command;
extern const struct command status_command;
extern const struct command wait_command;
extern const struct command events_command;
extern const struct command stop_command;
extern const struct command update_command;
extern const struct command top_command;
extern const struct command stacks_command;
extern const struct command notify_command;
extern const struct command offers_command;
extern const struct command plan_command;
extern const struct command lease_acquire_command;
extern const struct command lease_renew_command;
extern const struct command lease_release_command;
extern const struct command lease_list_command;
extern const struct command suspects_command;
extern const struct command checkpoint_inspect_command;
extern const struct command checkpoint_verify_command;
extern const struct command doctor_command;
extern const struct command doctor_node_command;
