/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/text/text.h"
#include "plugin/cli/top/grouping.h"

/* Room on a screen, in characters. */
struct extent {
    uint32_t width;
    uint32_t height;
};

/* Adds the map of the ranks, in as much detail as fits. `room` is at least 20 by 1. Returns how
 * many ranks a cell stands for; it shows the gravest of them, so that no failure is hidden. */
uint32_t chart_draw(const struct grouping *grouping, struct extent room, struct text *out);

/* Adds lines that give each sign in use, its meaning and its count. */
void chart_legend(const struct grouping *grouping, uint32_t width, struct text *out);
