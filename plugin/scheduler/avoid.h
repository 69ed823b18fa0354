/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/scheduler/hint.h"
#include "plugin/scheduler/trial.h"

typedef int avoid_tester(const struct trial *trial, const struct hints *hints);

/* Gives the answer of `test`, unless that starts the job on a node which it would avoid, and it can
 * start now without them, as large and with no preemption. */
int avoid_test(const struct trial *trial, const struct hints *hints, avoid_tester *test);
