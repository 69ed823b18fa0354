/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/cli/top/chart.h"

/* What one screen of `smesh top` shows. */
struct frame {
    uint32_t job;
    const json_t *mesh;
    const json_t *events; /* of that mesh, oldest first */
    const char *by;
    const struct grouping *grouping;
};

/* The least room that frame_draw can use. */
#define FRAME_WIDTH_MIN 20
#define FRAME_HEIGHT_MIN 8

/* Adds whole lines that fit in `room`: a heading, the legend, the map, the verdict and the latest
 * events. Where room is short, events give way first. */
void frame_draw(const struct frame *frame, struct extent room, struct text *out);

/* Adds one line of any text, made harmless and cut to `width`. `colour` may be "". */
void frame_line(struct text *out, uint32_t width, const char *colour, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

json_t *frame_to_json(const struct frame *frame);
