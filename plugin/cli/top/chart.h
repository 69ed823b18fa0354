/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Draws the map of ranks for `smesh top`. */

#include "common/text/text.h"
#include "plugin/cli/top/grouping.h"

/* In characters. */
struct screen_size {
    uint32_t width;
    uint32_t height;
};

/* Adds the map, in as much detail as fits. `screen` is at least 20 by 1. Returns how many ranks a
 * cell stands for. A cell shows their most severe status, so that no failure is hidden. */
uint32_t chart_draw(const struct grouping *grouping, struct screen_size screen, struct text *out);

/* Adds the legend: each symbol in use, its meaning and its count. */
void chart_legend(const struct grouping *grouping, uint32_t width, struct text *out);
