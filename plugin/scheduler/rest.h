/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A request whose test was dear and in vain rests for a hundred times as long as that test took, so
 * that it costs the scheduler a hundredth of its time however many jobs carry it. A user with
 * several resting requests rests with all. Times are on the steady clock. */

bool rest_is_due(uint32_t user, uint64_t request, int64_t now);

void rest_note(uint32_t user, uint64_t request, int64_t cost, int64_t now);

void rest_forget(void);
