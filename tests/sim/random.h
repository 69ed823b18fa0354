/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Plays a history that the seed chooses: a few sruns and leases, with faults among them. */
void sim_play_random_history(void);
