/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Turns an attempt's evidence into its verdict, and applies the policy.
 *
 * A crash is judged a short while after its first failure, when the exits that it causes are in. If
 * only victims have exited by then, the culprit is still alive, and gets the grace time to exit
 * too. A verdict is printed once; a better one is printed only if it names other ranks. */

/* Prints a verdict that was being held back until srun's end. */
void decision_print(struct mesh *mesh);
