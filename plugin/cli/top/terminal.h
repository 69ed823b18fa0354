/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Full-screen output and key input, with plain escape sequences. */

#include "plugin/cli/top/chart.h"

/* Whether stdout is a terminal that can move its cursor. */
bool terminal_is_usable(void);

/* The size of stdout's terminal; else COLUMNS and LINES; else 100 by 40. */
struct screen_size terminal_size(void);

/* Switches to the alternate screen and unbuffered input. The terminal is restored on exit, on any
 * fatal signal that can be caught, and while Ctrl-Z has the process stopped. */
void terminal_open(void);

/* Replaces the screen by `lines`, as far as they fit, with `footer` on its last line. Returns false
 * if the terminal has gone. */
bool terminal_show(const char *lines, const char *footer);

/* The next key; or 0 when the steady clock reaches `deadline`, or the screen must be redrawn. */
int terminal_key(int64_t deadline);
