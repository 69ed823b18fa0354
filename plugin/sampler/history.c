/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/history.h"

#include <stdlib.h>
#include <sys/param.h>

#include "plugin/sampler/memory.h"

#define DEPTH_MAX (512 << 10)
#define CHANGES_MAX 32

struct history {
    uint64_t top;
    size_t word_count;
    uint64_t *words; /* they end at `top` */

    /* The highest changed address of each look, less those that a later one has reached. So the
     * addresses fall and the times rise. */
    struct {
        uint64_t address;
        int64_t time;
    } changes[CHANGES_MAX];
    size_t change_count;
};

void history_destroy(struct history *history)
{
    if (history)
        free(history->words);
    free(history);
}

static void add_change(struct history *history, uint64_t address, int64_t now)
{
    size_t count = history->change_count;

    while (count > 0 && history->changes[count - 1].address <= address)
        count--;
    if (count == CHANGES_MAX)
        address = history->changes[--count].address;
    history->changes[count].address = address;
    history->changes[count].time = now;
    history->change_count = count + 1;
}

/* How many words from the top down are as in the last look. */
static size_t count_unchanged(const struct history *history, const uint64_t *words, size_t count)
{
    size_t same = 0;

    while (same < MIN(count, history->word_count) &&
           words[count - 1 - same] == history->words[history->word_count - 1 - same])
        same++;
    return same;
}

struct history *history_update(struct history *history, pid_t pid, int64_t now)
{
    struct memory_range stack = memory_main_stack(pid);
    uint64_t top = stack.start + stack.size;
    size_t size = MIN(stack.size, DEPTH_MAX);
    uint64_t *words = size ? malloc(size) : NULL;

    if (!history)
        history = calloc(1, sizeof(*history));
    if (!history || !words || memory_read(pid, top - size, words, size) != size) {
        free(words);
        history_destroy(history);
        return NULL;
    }

    size_t count = size / sizeof(*words);
    size_t same = top == history->top ? count_unchanged(history, words, count) : 0;

    add_change(history, top - same * sizeof(*words) - 1, now);
    free(history->words);
    history->top = top;
    history->words = words;
    history->word_count = count;
    return history;
}

int64_t history_changed(const struct history *history, uint64_t address)
{
    if (!history || history->top - address > history->word_count * sizeof(*history->words))
        return 0;
    for (size_t i = history->change_count; i-- > 0;) {
        if (history->changes[i].address >= address)
            return history->changes[i].time;
    }
    return 0;
}
