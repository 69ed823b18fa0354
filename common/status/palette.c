/* SPDX-License-Identifier: MIT */
#include "common/status/palette.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define NUMBER_MAX (UINT32_MAX >> SHADE_BITS)
#define TREE_NODE_SIZE (4 * sizeof(void *))

struct note {
    uint32_t number;
    uint32_t holders;
    int64_t duration;
    const char *message; /* stored right after the note; or NULL */
};

static int compare_content(const void *a, const void *b)
{
    const struct note *left = a;
    const struct note *right = b;

    if (left->duration != right->duration)
        return left->duration < right->duration ? -1 : 1;
    if (!left->message || !right->message)
        return !right->message - !left->message;
    return strcmp(left->message, right->message);
}

static int compare_number(const void *a, const void *b)
{
    const struct note *left = a;
    const struct note *right = b;

    return (left->number > right->number) - (left->number < right->number);
}

static struct note *find_number(const struct palette *palette, uint32_t number)
{
    void *node = tfind(&(struct note){.number = number}, &palette->by_number, compare_number);

    return node ? *(struct note **)node : NULL;
}

static size_t message_size(const struct note *note)
{
    return note->message ? strlen(note->message) + 1 : 0;
}

static size_t note_footprint(const struct note *note)
{
    return sizeof *note + message_size(note) + 2 * TREE_NODE_SIZE;
}

/* There are more numbers than ranks, so one is always free. */
static uint32_t free_number(struct palette *palette)
{
    do
        palette->last_number = palette->last_number % NUMBER_MAX + 1;
    while (find_number(palette, palette->last_number));
    return palette->last_number;
}

static void remove_note(struct palette *palette, struct note *note)
{
    tdelete(note, &palette->by_content, compare_content);
    tdelete(note, &palette->by_number, compare_number);
    palette->footprint -= note_footprint(note);
    free(note);
}

static struct note *add_note(struct palette *palette, const struct note *content)
{
    struct note *note = malloc(sizeof *note + message_size(content));

    if (!note)
        return NULL;
    *note = (struct note){.number = free_number(palette), .duration = content->duration};
    if (content->message)
        note->message = memcpy(note + 1, content->message, message_size(content));
    palette->footprint += note_footprint(note);
    if (!tsearch(note, &palette->by_content, compare_content) ||
        !tsearch(note, &palette->by_number, compare_number)) {
        remove_note(palette, note);
        return NULL;
    }
    return note;
}

void palette_clear(struct palette *palette)
{
    while (palette->by_number)
        remove_note(palette, *(struct note **)palette->by_number);
}

uint32_t palette_hold(struct palette *palette, const struct rankvalue *value, uint32_t ranks)
{
    if (!value->message && value->duration == 0)
        return shade_of_status(value->status);

    struct note content = {.duration = value->duration, .message = value->message};
    void *node = tfind(&content, &palette->by_content, compare_content);
    struct note *note = node ? *(struct note **)node : add_note(palette, &content);

    if (!note)
        return CODE_NONE;
    note->holders += ranks;
    return note->number << SHADE_BITS | shade_of_status(value->status);
}

void palette_release(struct palette *palette, uint32_t code, uint32_t ranks)
{
    struct note *note = code < SHADE_COUNT ? NULL : find_number(palette, code >> SHADE_BITS);

    if (!note)
        return;
    note->holders -= ranks;
    if (note->holders == 0)
        remove_note(palette, note);
}

struct rankvalue palette_value(const struct palette *palette, uint32_t code)
{
    const struct note *note = code < SHADE_COUNT ? NULL : find_number(palette, code >> SHADE_BITS);

    return (struct rankvalue){
        .status = status_of_code(code),
        .message = note ? note->message : NULL,
        .duration = note ? note->duration : 0,
    };
}
