/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Every step on a lease has these among its srun's options, in this order. A new controller finds
 * such steps by them. The pool's messages are in pool.def. */
#define POOL_STEP_OPTIONS "--overlap --overcommit --whole --mem=0"

#define POOL_ACQUIRE "lease-acquire"
#define POOL_USE "lease-use"
#define POOL_NEWS "lease"
#define POOL_RENEW "lease-renew"
#define POOL_RELEASE "lease-release"
#define POOL_DISMISS "lease-dismiss"
#define POOL_LIST "lease-list"
#define POOL_OFFERS "offers"
#define POOL_TOUCH "pool-touch"
