/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Every step on a lease has these among its srun's options, in this order. A new controller finds
 * such steps by them. The pool's messages are in pool.def. */
#define POOL_STEP_OPTIONS "--overlap --overcommit --whole --mem=0"
