/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The map is made of tiles: a label, and cells that may wrap over lines. As a mesh grows, the cells
 * lose their rank numbers, then tiles stand side by side, and at last a tile takes several groups
 * and a cell several ranks. */
#include "plugin/cli/top/chart.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "plugin/cli/colour.h"

#define CULPRIT STATUS_COUNT
#define REVERSE "\033[7m"
#define TILE_GAP 2
#define NUMBERED_RANKS_MAX 256

/* One for each status, and one for the culprit. They differ without their colours. */
static const struct {
    char letter;
    int gravity;
} signs[] = {
    [STATUS_STOPPED] = {'-', 0},   [STATUS_RUNNING] = {'o', 1},  [STATUS_INITIALIZING] = {'i', 2},
    [STATUS_NOT_EXIST] = {'.', 3}, [STATUS_STOPPING] = {'s', 4}, [STATUS_UNKNOWN] = {'?', 5},
    [STATUS_TIMEOUT] = {'T', 6},   [STATUS_FAILED] = {'X', 7},   [CULPRIT] = {'!', 8},
};

struct plan {
    uint32_t groups_per_tile;
    uint32_t ranks_per_cell;
    uint32_t digits; /* of the rank number in each cell; 0 for none */
    uint32_t tiles;
    uint32_t label_width;
    uint32_t tile_ranks; /* of the largest tile */
    uint32_t cells_per_line;
    uint32_t tiles_across;
};

static struct group tile_at(const struct grouping *grouping, const struct plan *plan,
                            uint32_t index)
{
    uint32_t from = index * plan->groups_per_tile;
    const struct group *first = &grouping->groups[from];
    const struct group *last =
        &grouping->groups[MIN(from + plan->groups_per_tile, grouping->count) - 1];
    struct group tile = {.first = first->first, .end = last->end};
    const char *value = strchr(last->label, '=');

    if (first == last)
        return *first;
    snprintf(tile.label, LABEL_SIZE, "%s..%s", first->label, value ? value + 1 : last->label);
    return tile;
}

static uint32_t cell_width(const struct plan *plan)
{
    return plan->digits ? plan->digits + (uint32_t)strlen("  o  ") : 1;
}

static uint32_t lines_per_tile(const struct plan *plan)
{
    return howmany(howmany(plan->tile_ranks, plan->ranks_per_cell), plan->cells_per_line);
}

static uint32_t height_of(const struct plan *plan)
{
    return howmany(plan->tiles, plan->tiles_across) * lines_per_tile(plan);
}

/* A plan with a cell for each rank, and no more tiles side by side than the height calls for. */
static struct plan lay_out(const struct grouping *grouping, struct extent room,
                           uint32_t groups_per_tile, uint32_t digits)
{
    struct plan plan = {.groups_per_tile = groups_per_tile,
                        .ranks_per_cell = 1,
                        .digits = digits,
                        .tiles = howmany(grouping->count, groups_per_tile),
                        .tile_ranks = 1};

    for (uint32_t i = 0; i < plan.tiles; i++) {
        struct group tile = tile_at(grouping, &plan, i);

        plan.label_width = MAX(plan.label_width, (uint32_t)strlen(tile.label));
        plan.tile_ranks = MAX(plan.tile_ranks, tile.end - tile.first);
    }
    plan.label_width = MIN(plan.label_width, room.width / 2);
    plan.cells_per_line =
        MAX(MIN(plan.tile_ranks, (room.width - plan.label_width - 1) / cell_width(&plan)), 1);

    uint32_t tile_width = plan.label_width + 1 + plan.cells_per_line * cell_width(&plan);
    uint32_t most_across = (room.width + TILE_GAP) / (tile_width + TILE_GAP);

    plan.tiles_across = MAX(MIN(howmany(plan.tiles, room.height), most_across), 1);
    return plan;
}

static struct plan choose_plan(const struct grouping *grouping, struct extent room)
{
    struct plan plan;

    if (grouping->size <= NUMBERED_RANKS_MAX) {
        plan = lay_out(grouping, room, 1, (uint32_t)snprintf(NULL, 0, "%u", grouping->size - 1));
        if (height_of(&plan) <= room.height)
            return plan;
    }
    plan = lay_out(grouping, room, 1, 0);
    if (height_of(&plan) <= room.height)
        return plan;
    plan = lay_out(grouping, room, howmany(grouping->count, room.height), 0);

    uint32_t cells = room.height / MAX(plan.tiles, 1) * plan.cells_per_line;

    plan.ranks_per_cell = MAX(howmany(plan.tile_ranks, MAX(cells, 1)), 1);
    return plan;
}

static int sign_of(const struct member *member)
{
    return member->culprit ? CULPRIT : (int)member->status;
}

static void add_sign(int sign, const char *before, const char *after, struct text *out)
{
    const char *colour =
        colour_of(status_name(sign == CULPRIT ? STATUS_FAILED : (enum status)sign));

    text_add(out, "%s%s%s%c%s%s", *colour ? REVERSE : "", colour, before, signs[sign].letter, after,
             *colour ? COLOUR_OFF : "");
}

static void add_cell(const struct plan *plan, const struct member *members, uint32_t count,
                     struct text *out)
{
    int gravest = sign_of(members);
    char number[16];

    for (uint32_t i = 1; i < count; i++) {
        if (signs[sign_of(&members[i])].gravity > signs[gravest].gravity)
            gravest = sign_of(&members[i]);
    }
    if (!plan->digits) {
        add_sign(gravest, "", "", out);
        return;
    }
    snprintf(number, sizeof(number), " %*u ", (int)plan->digits, members->rank);
    text_add(out, " ");
    add_sign(gravest, number, " ", out);
}

/* Adds one line of a tile, and returns how many cells short of a full line it is. */
static uint32_t add_tile_line(const struct grouping *grouping, const struct plan *plan,
                              uint32_t index, uint32_t line, struct text *out)
{
    struct group tile = tile_at(grouping, plan, index);
    uint32_t next = tile.first + line * plan->cells_per_line * plan->ranks_per_cell;
    uint32_t left = plan->cells_per_line;
    int width = (int)plan->label_width;

    text_add(out, "%-*.*s ", width, width, line == 0 ? tile.label : "");
    for (; left > 0 && next < tile.end; left--, next += plan->ranks_per_cell)
        add_cell(plan, &grouping->members[next], MIN(plan->ranks_per_cell, tile.end - next), out);
    return left;
}

uint32_t chart_draw(const struct grouping *grouping, struct extent room, struct text *out)
{
    if (grouping->size == 0)
        return 1;

    struct plan plan = choose_plan(grouping, room);
    uint32_t rows = howmany(plan.tiles, plan.tiles_across);
    uint32_t lines = lines_per_tile(&plan);

    for (uint32_t y = 0; y < rows * lines; y++) {
        for (uint32_t tile = y / lines; tile < plan.tiles; tile += rows) {
            uint32_t lacking = add_tile_line(grouping, &plan, tile, y % lines, out);

            if (tile + rows < plan.tiles)
                text_add(out, "%*s", (int)(lacking * cell_width(&plan) + TILE_GAP), "");
        }
        text_add(out, "\n");
    }
    return plan.ranks_per_cell;
}

void chart_legend(const struct grouping *grouping, uint32_t width, struct text *out)
{
    uint32_t counts[CULPRIT + 1] = {0};
    size_t used = 0;

    for (uint32_t i = 0; i < grouping->size; i++) {
        counts[grouping->members[i].status]++;
        counts[CULPRIT] += grouping->members[i].culprit;
    }
    for (int sign = 0; sign <= CULPRIT; sign++) {
        char meaning[32];

        if (counts[sign] == 0)
            continue;
        snprintf(meaning, sizeof(meaning), " %s %u",
                 sign == CULPRIT ? "culprit" : status_name((enum status)sign), counts[sign]);

        size_t length = strlen("   o") + strlen(meaning);

        if (used > 0)
            text_add(out, used + length > width ? "\n" : "   ");
        used = used + length > width ? length : used + length;
        add_sign(sign, "", "", out);
        text_add(out, "%s", meaning);
    }
    text_add(out, "\n");
}
