/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* A progress bar on the last line of stderr, which must be a terminal. Any thread may call. */
void bar_draw(const char *label, unsigned percent);

/* Frees the line for other text. It does nothing if no bar is there. */
void bar_erase(void);
