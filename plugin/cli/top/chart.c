/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The map is made of tiles. A tile is a label, and cells that may wrap over lines. As a mesh grows,
 * first the cells lose their rank numbers, then tiles are placed side by side, and finally a tile
 * covers several groups and a cell several ranks. */
#include "plugin/cli/top/chart.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "plugin/cli/colour.h"

#define CULPRIT STATUS_COUNT
#define REVERSE "\033[7m"
#define TILE_GAP 2
#define NUMBERED_RANKS_MAX 256

/* One for each status, and one for the culprit. They can be told apart without colours. */
static const struct {
    char letter;
    int severity;
} symbols[] = {
    [STATUS_STOPPED] = {'-', 0},   [STATUS_RUNNING] = {'o', 1},  [STATUS_INITIALIZING] = {'i', 2},
    [STATUS_NOT_EXIST] = {'.', 3}, [STATUS_STOPPING] = {'s', 4}, [STATUS_UNKNOWN] = {'?', 5},
    [STATUS_TIMEOUT] = {'T', 6},   [STATUS_FAILED] = {'X', 7},   [CULPRIT] = {'!', 8},
};

struct tiling {
    uint32_t groups_per_tile;
    uint32_t ranks_per_cell;
    uint32_t digits; /* of the rank number in each cell; 0 for none */
    uint32_t tiles;
    uint32_t label_width;
    uint32_t tile_ranks; /* of the largest tile */
    uint32_t cells_per_line;
    uint32_t tiles_across;
};

static struct group tile_at(const struct grouping *grouping, const struct tiling *tiling,
                            uint32_t index)
{
    uint32_t from = index * tiling->groups_per_tile;
    const struct group *first = &grouping->groups[from];
    const struct group *last =
        &grouping->groups[MIN(from + tiling->groups_per_tile, grouping->count) - 1];
    struct group tile = {.first = first->first, .end = last->end};
    const char *value = strchr(last->label, '=');

    if (first == last)
        return *first;
    snprintf(tile.label, LABEL_SIZE, "%s..%s", first->label, value ? value + 1 : last->label);
    return tile;
}

static uint32_t cell_width(const struct tiling *tiling)
{
    return tiling->digits ? tiling->digits + (uint32_t)strlen("  o  ") : 1;
}

static uint32_t lines_per_tile(const struct tiling *tiling)
{
    return howmany(howmany(tiling->tile_ranks, tiling->ranks_per_cell), tiling->cells_per_line);
}

static uint32_t height_of(const struct tiling *tiling)
{
    return howmany(tiling->tiles, tiling->tiles_across) * lines_per_tile(tiling);
}

/* A tiling with a cell for each rank, and as few tiles side by side as the height allows. */
static struct tiling make_tiling(const struct grouping *grouping, struct screen_size screen,
                                 uint32_t groups_per_tile, uint32_t digits)
{
    struct tiling tiling = {.groups_per_tile = groups_per_tile,
                            .ranks_per_cell = 1,
                            .digits = digits,
                            .tiles = howmany(grouping->count, groups_per_tile),
                            .tile_ranks = 1};

    for (uint32_t i = 0; i < tiling.tiles; i++) {
        struct group tile = tile_at(grouping, &tiling, i);

        tiling.label_width = MAX(tiling.label_width, (uint32_t)strlen(tile.label));
        tiling.tile_ranks = MAX(tiling.tile_ranks, tile.end - tile.first);
    }
    tiling.label_width = MIN(tiling.label_width, screen.width / 2);
    tiling.cells_per_line = MAX(
        MIN(tiling.tile_ranks, (screen.width - tiling.label_width - 1) / cell_width(&tiling)), 1);

    uint32_t tile_width = tiling.label_width + 1 + tiling.cells_per_line * cell_width(&tiling);
    uint32_t most_across = (screen.width + TILE_GAP) / (tile_width + TILE_GAP);

    tiling.tiles_across = MAX(MIN(howmany(tiling.tiles, screen.height), most_across), 1);
    return tiling;
}

static struct tiling choose_tiling(const struct grouping *grouping, struct screen_size screen)
{
    struct tiling tiling;

    if (grouping->size <= NUMBERED_RANKS_MAX) {
        tiling =
            make_tiling(grouping, screen, 1, (uint32_t)snprintf(NULL, 0, "%u", grouping->size - 1));
        if (height_of(&tiling) <= screen.height)
            return tiling;
    }
    tiling = make_tiling(grouping, screen, 1, 0);
    if (height_of(&tiling) <= screen.height)
        return tiling;
    tiling = make_tiling(grouping, screen, howmany(grouping->count, screen.height), 0);

    uint32_t cells = screen.height / MAX(tiling.tiles, 1) * tiling.cells_per_line;

    tiling.ranks_per_cell = MAX(howmany(tiling.tile_ranks, MAX(cells, 1)), 1);
    return tiling;
}

static int symbol_of(const struct grouped_rank *rank)
{
    return rank->culprit ? CULPRIT : (int)rank->status;
}

static void add_symbol(int symbol, const char *before, const char *after, struct text *out)
{
    const char *colour =
        colour_of(status_name(symbol == CULPRIT ? STATUS_FAILED : (enum status)symbol));

    text_add(out, "%s%s%s%c%s%s", *colour ? REVERSE : "", colour, before, symbols[symbol].letter,
             after, *colour ? COLOUR_OFF : "");
}

static void add_cell(const struct tiling *tiling, const struct grouped_rank *items, uint32_t count,
                     struct text *out)
{
    int worst = symbol_of(items);
    char number[16];

    for (uint32_t i = 1; i < count; i++) {
        if (symbols[symbol_of(&items[i])].severity > symbols[worst].severity)
            worst = symbol_of(&items[i]);
    }
    if (!tiling->digits) {
        add_symbol(worst, "", "", out);
        return;
    }
    snprintf(number, sizeof(number), " %*u ", (int)tiling->digits, items->rank);
    text_add(out, " ");
    add_symbol(worst, number, " ", out);
}

/* Adds one line of a tile, and returns how many cells short of a full line it is. */
static uint32_t add_tile_line(const struct grouping *grouping, const struct tiling *tiling,
                              uint32_t index, uint32_t line, struct text *out)
{
    struct group tile = tile_at(grouping, tiling, index);
    uint32_t next = tile.first + line * tiling->cells_per_line * tiling->ranks_per_cell;
    uint32_t left = tiling->cells_per_line;
    int width = (int)tiling->label_width;

    text_add(out, "%-*.*s ", width, width, line == 0 ? tile.label : "");
    for (; left > 0 && next < tile.end; left--, next += tiling->ranks_per_cell)
        add_cell(tiling, &grouping->items[next], MIN(tiling->ranks_per_cell, tile.end - next), out);
    return left;
}

uint32_t chart_draw(const struct grouping *grouping, struct screen_size screen, struct text *out)
{
    if (grouping->size == 0)
        return 1;

    struct tiling tiling = choose_tiling(grouping, screen);
    uint32_t rows = howmany(tiling.tiles, tiling.tiles_across);
    uint32_t lines = lines_per_tile(&tiling);

    for (uint32_t y = 0; y < rows * lines; y++) {
        for (uint32_t tile = y / lines; tile < tiling.tiles; tile += rows) {
            uint32_t lacking = add_tile_line(grouping, &tiling, tile, y % lines, out);

            if (tile + rows < tiling.tiles)
                text_add(out, "%*s", (int)(lacking * cell_width(&tiling) + TILE_GAP), "");
        }
        text_add(out, "\n");
    }
    return tiling.ranks_per_cell;
}

void chart_legend(const struct grouping *grouping, uint32_t width, struct text *out)
{
    uint32_t counts[CULPRIT + 1] = {0};
    size_t used = 0;

    for (uint32_t i = 0; i < grouping->size; i++) {
        counts[grouping->items[i].status]++;
        counts[CULPRIT] += grouping->items[i].culprit;
    }
    for (int symbol = 0; symbol <= CULPRIT; symbol++) {
        char meaning[32];

        if (counts[symbol] == 0)
            continue;
        snprintf(meaning, sizeof(meaning), " %s %u",
                 symbol == CULPRIT ? "culprit" : status_name((enum status)symbol), counts[symbol]);

        size_t length = strlen("   o") + strlen(meaning);

        if (used > 0)
            text_add(out, used + length > width ? "\n" : "   ");
        used = used + length > width ? length : used + length;
        add_symbol(symbol, "", "", out);
        text_add(out, "%s", meaning);
    }
    text_add(out, "\n");
}
