/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/cli/top/chart.h"

/* Whether stdout is a terminal that can move its cursor. */
bool terminal_is_usable(void);

/* The size of stdout's terminal; else COLUMNS and LINES; else 100 by 40. */
struct extent terminal_extent(void);

/* Takes over the screen and the keys. They are given back on exit, on any signal that can be caught
 * and would end the process, and for as long as Ctrl-Z has it stopped. */
void terminal_take(void);

/* Replaces the screen by `lines`, as far as they fit, with `footer` on its last line. Returns false
 * if the terminal has gone. */
bool terminal_show(const char *lines, const char *footer);

/* The next key; or 0 when the steady clock reaches `deadline`, or the screen must be drawn anew. */
int terminal_key(int64_t deadline);
