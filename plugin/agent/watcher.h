/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Tells the controller when this node's ranks fall silent and when they move again, as
 * {type: "activity", state: "moving", "silent" or "unknown"}, and answers its orders to "sample"
 * with a "survey". */
extern const struct service watcher_service;
