/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* A thread that calls leases_sweep once a second, for as long as there are leases. It stands in for
 * the calls at the start and end of a step, which newer releases no longer make. */

/* Under the job write lock. It does nothing if the thread runs. */
void sweeper_start(void);

/* With no lock held. */
void sweeper_stop(void);
