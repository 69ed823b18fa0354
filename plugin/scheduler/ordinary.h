/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/scheduler/hint.h"
#include "plugin/scheduler/trial.h"

/* Answers for a job without bundles. That is cons_tres's answer, but left to itself cons_tres would
 * end more leases than the job needs, and in its own order. */
int ordinary_test(const struct trial *trial, const struct hints *hints);
