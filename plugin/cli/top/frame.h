/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Composes one screen of `smesh top`. */

#include "plugin/cli/top/chart.h"

struct frame {
    uint32_t job;
    const json_t *mesh;
    const json_t *events; /* of that mesh, oldest first */
    const char *by;
    const struct grouping *grouping;
};

/* The smallest screen that frame_draw can use. */
#define FRAME_WIDTH_MIN 20
#define FRAME_HEIGHT_MIN 8

/* Adds whole lines that fit in `screen`: a heading, the legend, the map, the verdict and the latest
 * events. If space is short, events are dropped first. */
void frame_draw(const struct frame *frame, struct screen_size screen, struct text *out);

/* Adds one line of any text, sanitized and truncated to `width`. `colour` may be "". */
void frame_line(struct text *out, uint32_t width, const char *colour, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

json_t *frame_to_json(const struct frame *frame);
