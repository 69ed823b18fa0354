/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Colours the names of statuses on a terminal. */

#define COLOUR_OFF "\033[0m"

/* The escape sequence that colours the name of a status. It is "" for any other word, and whenever
 * stdout is not a terminal or NO_COLOR is set. */
const char *colour_of(const char *word);
