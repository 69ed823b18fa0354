/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/smesh/command.h"

extern const struct command list_command __attribute__((weak));
extern const struct command status_command __attribute__((weak));
extern const struct command wait_command __attribute__((weak));
extern const struct command events_command __attribute__((weak));
extern const struct command stop_command __attribute__((weak));
extern const struct command update_command __attribute__((weak));
extern const struct command top_command __attribute__((weak));
extern const struct command stacks_command __attribute__((weak));
extern const struct command notify_command __attribute__((weak));
extern const struct command offers_command __attribute__((weak));
extern const struct command plan_command __attribute__((weak));
extern const struct command lease_acquire_command __attribute__((weak));
extern const struct command lease_renew_command __attribute__((weak));
extern const struct command lease_release_command __attribute__((weak));
extern const struct command lease_list_command __attribute__((weak));
extern const struct command suspects_command __attribute__((weak));
extern const struct command checkpoint_inspect_command __attribute__((weak));
extern const struct command checkpoint_verify_command __attribute__((weak));
extern const struct command reshard_command __attribute__((weak));
extern const struct command doctor_command __attribute__((weak));
