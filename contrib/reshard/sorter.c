/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/sorter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "contrib/reshard/work_file.h"

#define FAN_IN_MAX 256
#define RUN_SIZE_FIRST ((uint64_t)2 * 1024 * 1024)

/* In memory and on disk, an item is its size followed by its bytes. */
typedef uint16_t item_size;

static size_t size_of(const unsigned char *item)
{
    item_size size;

    memcpy(&size, item, sizeof(size));
    return size;
}

static int compare(const unsigned char *a, const unsigned char *b)
{
    size_t a_size = size_of(a);
    size_t b_size = size_of(b);
    int order =
        memcmp(a + sizeof(item_size), b + sizeof(item_size), a_size < b_size ? a_size : b_size);

    return order != 0 ? order : (int)a_size - (int)b_size;
}

static int write_item(struct work_file *run, const unsigned char *item, struct fault *fault)
{
    return work_file_write(run, item, sizeof(item_size) + size_of(item), fault);
}

static struct path run_path(const struct sorted_runs *runs, uint64_t number)
{
    return path_format("%s.%" PRIu64, runs->prefix.text, number);
}

/* Items fill the arena from its start, and pointers to them from its end. */
struct sorter {
    struct sorted_runs *runs;
    size_t slots;
    size_t count;
    size_t used;
    unsigned char *arena[];
};

struct sorter *sorter_new(struct sorted_runs *runs, size_t memory, struct fault *fault)
{
    size_t room = (memory - 2 * WORK_FILE_BUFFER) / 5 * 4; /* the rest is for qsort's copy */
    struct sorter *sorter = malloc(sizeof(*sorter) + room);

    if (!sorter) {
        fault_system(fault, "sort", "the index");
        return NULL;
    }
    *sorter = (struct sorter){.runs = runs, .slots = room / sizeof(sorter->arena[0])};
    return sorter;
}

/* A run that fits the CPU's cache sorts several times as fast for each item. Later runs are longer,
 * so that a large input does not make too many. */
static uint64_t run_size(const struct sorter *sorter)
{
    return RUN_SIZE_FIRST * (1 + sorter->runs->count / 16);
}

int sorter_add(struct sorter *sorter, const void *item, size_t size, struct fault *fault)
{
    size_t room = (sorter->slots - sorter->count - 1) * sizeof(sorter->arena[0]);
    bool full = sorter->used + sizeof(item_size) + size > room ||
                sorter->count >= sorter->slots / 4 || sorter->used >= run_size(sorter);

    if (full && sorter_flush(sorter, fault) < 0)
        return -1;

    unsigned char *place = (unsigned char *)sorter->arena + sorter->used;

    memcpy(mempcpy(place, &(item_size){(item_size)size}, sizeof(item_size)), item, size);
    sorter->used += sizeof(item_size) + size;
    sorter->arena[sorter->slots - ++sorter->count] = place;
    return 0;
}

static int compare_pointed(const void *a, const void *b)
{
    return compare(*(unsigned char *const *)a, *(unsigned char *const *)b);
}

int sorter_flush(struct sorter *sorter, struct fault *fault)
{
    unsigned char **items = sorter->arena + sorter->slots - sorter->count;

    if (sorter->count == 0)
        return 0;
    qsort(items, sorter->count, sizeof(*items), compare_pointed);

    struct work_file *run =
        work_file_create(run_path(sorter->runs, sorter->runs->count++).text, fault);
    int result = run ? 0 : -1;

    for (size_t i = 0; i < sorter->count && result == 0; i++)
        result = write_item(run, items[i], fault);
    sorter->count = 0;
    sorter->used = 0;
    return work_file_finish(run, result, fault);
}

int sorter_finish(struct sorter *sorter, int result, struct fault *fault)
{
    if (result == 0)
        result = sorter_flush(sorter, fault);
    free(sorter);
    return result;
}

/* A run that is being read, and its least unread item. */
struct head {
    struct work_file *run;
    struct path path;
    unsigned char item[sizeof(item_size) + SORTER_ITEM_MAX];
};

struct merge {
    struct sorted_runs *scratch;
    uint64_t scratch_taken; /* how many of its runs have been put on the heap */
    struct progress *progress;
    bool reading; /* whether the top of the heap has been given out */
    size_t fan_in;
    size_t count;
    struct head *heap[FAN_IN_MAX];
};

struct merge *merge_new(struct sorted_runs *scratch, size_t memory, struct progress *progress,
                        struct fault *fault)
{
    size_t fan_in = memory / (sizeof(struct head) + WORK_FILE_BUFFER + PATH_MAX) - 1;
    struct merge *merge = malloc(sizeof(*merge));

    if (!merge) {
        fault_system(fault, "sort", "the index");
        return NULL;
    }
    *merge = (struct merge){.scratch = scratch,
                            .scratch_taken = scratch->count,
                            .progress = progress,
                            .fan_in = fan_in < FAN_IN_MAX ? fan_in : FAN_IN_MAX};
    return merge;
}

static void drop_head(struct head *head)
{
    work_file_close(head->run);
    unlink(head->path.text);
    free(head);
}

static int read_head(struct head *head, struct fault *fault)
{
    int result = work_file_read(head->run, head->item, sizeof(item_size), fault);

    if (result <= 0)
        return result;
    if (size_of(head->item) > SORTER_ITEM_MAX)
        return error_set(&fault->error, "the work file %s is damaged", SHOW(head->path.text));
    if (work_file_read_exact(head->run, head->item + sizeof(item_size), size_of(head->item),
                             fault) < 0)
        return -1;
    return 1;
}

static int push(struct merge *merge, const struct sorted_runs *runs, uint64_t number,
                struct fault *fault)
{
    struct head *head = malloc(sizeof(*head));

    if (!head)
        return fault_system(fault, "sort", "the index");
    head->path = run_path(runs, number);
    head->run = work_file_open(head->path.text, fault);

    int result = head->run ? read_head(head, fault) : -1;

    if (result <= 0) {
        drop_head(head);
        return result;
    }

    size_t at = merge->count++;

    for (; at > 0 && compare(head->item, merge->heap[(at - 1) / 2]->item) < 0; at = (at - 1) / 2)
        merge->heap[at] = merge->heap[(at - 1) / 2];
    merge->heap[at] = head;
    return 0;
}

/* Replaces the least item with the next of its run. */
static int advance(struct merge *merge, struct fault *fault)
{
    struct head *head = merge->heap[0];
    int result = read_head(head, fault);
    size_t at = 0;

    if (result < 0)
        return -1;
    if (result == 0) {
        drop_head(head);
        if (--merge->count == 0)
            return 0;
        head = merge->heap[merge->count];
    }
    for (size_t child; (child = 2 * at + 1) < merge->count; at = child) {
        if (child + 1 < merge->count &&
            compare(merge->heap[child + 1]->item, merge->heap[child]->item) < 0)
            child++;
        if (compare(head->item, merge->heap[child]->item) <= 0)
            break;
        merge->heap[at] = merge->heap[child];
    }
    merge->heap[at] = head;
    return progress_add(merge->progress, 0, fault);
}

/* Makes room on a full heap, by emptying it into a scratch run. */
static int make_room(struct merge *merge, struct fault *fault)
{
    if (merge->count < merge->fan_in)
        return 0;

    struct work_file *run =
        work_file_create(run_path(merge->scratch, merge->scratch->count++).text, fault);
    int result = run ? 0 : -1;

    while (result == 0 && merge->count > 0) {
        result = write_item(run, merge->heap[0]->item, fault);
        if (result == 0)
            result = advance(merge, fault);
    }
    return work_file_finish(run, result, fault);
}

int merge_add(struct merge *merge, const struct sorted_runs *runs, struct fault *fault)
{
    for (uint64_t i = 0; i < runs->count; i++) {
        if (make_room(merge, fault) < 0 || push(merge, runs, i, fault) < 0)
            return -1;
    }
    return 0;
}

int merge_next(struct merge *merge, const unsigned char **item, size_t *size, struct fault *fault)
{
    while (!merge->reading && merge->scratch_taken < merge->scratch->count) {
        if (make_room(merge, fault) < 0 ||
            push(merge, merge->scratch, merge->scratch_taken++, fault) < 0)
            return -1;
    }
    if (merge->reading && merge->count > 0 && advance(merge, fault) < 0)
        return -1;
    merge->reading = true;
    if (merge->count == 0)
        return 0;
    *item = merge->heap[0]->item + sizeof(item_size);
    *size = size_of(merge->heap[0]->item);
    return 1;
}

void merge_free(struct merge *merge)
{
    for (size_t i = 0; merge && i < merge->count; i++)
        drop_head(merge->heap[i]);
    free(merge);
}
