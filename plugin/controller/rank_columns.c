/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/rank_columns.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"
#include "common/wire/field.h"

enum column {
    COLUMN_PID,
    COLUMN_INCARNATION,
    COLUMN_STARTED,
    COLUMN_ENDED,
    COLUMN_WAIT_STATUS,
    COLUMN_PROGRESS,
    COLUMN_COUNT
};

static const char *const names[COLUMN_COUNT] = {"pid",   "incarnation", "started",
                                                "ended", "wait_status", "progress"};

/* Its last `decimals` digits follow a point. */
static void add_number(struct text *out, uint64_t number, int decimals)
{
    char digits[24];
    char *first = digits + sizeof(digits);

    for (int place = 0; number > 0 || place <= decimals; place++, number /= 10) {
        if (place > 0 && place == decimals)
            *--first = '.';
        *--first = (char)('0' + number % 10);
    }
    text_add_bytes(out, first, (size_t)(digits + sizeof(digits) - first));
}

static void add_null(struct text *out)
{
    text_add_bytes(out, "null", strlen("null"));
}

static void add_time(struct text *out, int64_t time)
{
    if (time > 0)
        add_number(out, (uint64_t)(time / MILLISECOND), 3);
    else
        add_null(out);
}

static void add_string(struct text *out, const char *string)
{
    json_t *value = string ? json_string(string) : NULL;
    char *quoted = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;

    if (quoted)
        text_add_bytes(out, quoted, strlen(quoted));
    else
        add_null(out);
    free(quoted);
    json_decref(value);
}

static void add_cell(struct text *out, const struct rank *rank, enum column column)
{
    switch (column) {
    case COLUMN_PID:
        add_number(out, (uint32_t)rank->pid, 0);
        break;
    case COLUMN_INCARNATION:
        add_number(out, rank->incarnation, 0);
        break;
    case COLUMN_STARTED:
        add_time(out, rank->started);
        break;
    case COLUMN_ENDED:
        add_time(out, rank->ended);
        break;
    case COLUMN_WAIT_STATUS:
        add_number(out, (uint32_t)rank->wait_status, 0);
        break;
    default:
        add_string(out, rank->progress);
    }
}

void rank_columns_format(const struct mesh *mesh, struct text *out)
{
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        text_add(out, "%s\"%s\":[", column == 0 ? "{" : "],", names[column]);
        for (uint32_t i = 0; i < mesh->size; i++) {
            text_add_bytes(out, ",", i > 0);
            add_cell(out, &mesh->ranks[i], column);
        }
    }
    text_add(out, "]}");
}

void rank_columns_load(struct mesh *mesh, const json_t *columns)
{
    const json_t *arrays[COLUMN_COUNT];

    for (enum column column = 0; column < COLUMN_COUNT; column++)
        arrays[column] = json_object_get(columns, names[column]);
    for (uint32_t i = 0; i < mesh->size; i++) {
        struct rank *rank = &mesh->ranks[i];

        rank->pid = (pid_t)json_integer_value(json_array_get(arrays[COLUMN_PID], i));
        rank->incarnation =
            (uint32_t)json_integer_value(json_array_get(arrays[COLUMN_INCARNATION], i));
        rank->started = field_to_microseconds(json_array_get(arrays[COLUMN_STARTED], i));
        rank->ended = field_to_microseconds(json_array_get(arrays[COLUMN_ENDED], i));
        rank->wait_status = (int)json_integer_value(json_array_get(arrays[COLUMN_WAIT_STATUS], i));
    }
}
