/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/memory.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/os/file.h"
#include "common/os/path.h"
#include "common/os/procfs.h"

#define RANGE_MAX (4 << 20)
#define CHUNK_SIZE (64 << 10)
#define SMALLEST_PAGE 4096
#define PAGE_PRESENT (UINT64_C(1) << 63)

/* Queues keep their heads and tails at the start of a segment. */
#define SEGMENT_HEAD (256 << 10)
#define SEGMENTS_MAX 64

#define HISTORY_DEPTH_MAX (512 << 10)
#define HISTORY_CHANGES_MAX 32

size_t memory_read(pid_t pid, uint64_t address, void *into, size_t count)
{
    struct iovec local = {into, count};
    struct iovec remote = {(void *)(uintptr_t)address, count};
    ssize_t got = process_vm_readv(pid, &local, 1, &remote, 1, 0);

    return got < 0 ? 0 : (size_t)got;
}

uint64_t memory_hash(uint64_t hash, const void *bytes, size_t count)
{
    return XXH64(bytes, count, hash);
}

/* Reads the kernel's entry for each page of a range; if it cannot, all pages count as present. */
static void read_page_map(pid_t pid, uint64_t first, size_t count, uint64_t *entries)
{
    int fd = open(path_format("/proc/%d/pagemap", pid).text, O_RDONLY | O_CLOEXEC);
    size_t size = count * sizeof(*entries);

    if (fd < 0 || pread(fd, entries, size, (off_t)(first * sizeof(*entries))) != (ssize_t)size)
        memset(entries, 0xff, size);
    file_close(fd);
}

uint64_t memory_hash_range(uint64_t hash, pid_t pid, uint64_t address, uint64_t count)
{
    static char chunk[CHUNK_SIZE];
    uint64_t entries[RANGE_MAX / SMALLEST_PAGE + 1];
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t first = address / page;
    uint64_t end = address + MIN(count, RANGE_MAX);

    if (end <= address)
        return hash;
    read_page_map(pid, first, (end - 1) / page - first + 1, entries);
    while (address < end) {
        uint64_t limit = MIN(end, address + CHUNK_SIZE);
        uint64_t stop = address;

        while (stop < limit && entries[stop / page - first] & PAGE_PRESENT)
            stop = MIN(limit, (stop / page + 1) * page);
        if (stop > address)
            hash = memory_hash(hash, chunk, memory_read(pid, address, chunk, stop - address));
        address = stop > address ? stop : (address / page + 1) * page;
    }
    return hash;
}

static bool is_segment(const struct mapping *mapping)
{
    static const char *const names[] = {"/SYSV", "/dev/shm/", "/memfd:", "_segment."};

    if (!mapping->writes_shared || strstr(mapping->name, "/dev/shm/sem."))
        return false;
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        if (strstr(mapping->name, names[i]))
            return true;
    }
    return false;
}

static bool is_main_stack(const struct mapping *mapping)
{
    return strstr(mapping->name, "[stack]") && !strchr(mapping->name, '/');
}

/* Stores the first `most` mappings that match, and returns how many. Their names are not valid. */
static size_t find_mappings(pid_t pid, bool (*matches)(const struct mapping *),
                            struct mapping *found, size_t most)
{
    FILE *maps = fopen(path_format("/proc/%d/maps", pid).text, "re");
    char *line = NULL;
    size_t room = 0;
    size_t count = 0;

    if (!maps)
        return 0;
    while (count < most && getline(&line, &room, maps) > 0)
        count += procfs_mapping(line, &found[count]) && matches(&found[count]);
    free(line);
    fclose(maps);
    return count;
}

uint64_t memory_hash_shared(pid_t pid)
{
    struct mapping segments[SEGMENTS_MAX];
    size_t count = find_mappings(pid, is_segment, segments, SEGMENTS_MAX);
    uint64_t hash = 0;

    for (size_t i = 0; i < count; i++)
        hash = memory_hash_range(hash, pid, segments[i].start, MIN(segments[i].size, SEGMENT_HEAD));
    return hash;
}

struct memory_history {
    uint64_t top;
    size_t word_count;
    uint64_t *words; /* they end at `top` */

    /* The highest address that changed in each update, without the entries that a later change has
     * reached. So the addresses fall and the times rise. */
    struct {
        uint64_t address;
        int64_t time;
    } changes[HISTORY_CHANGES_MAX];
    size_t change_count;
};

void memory_history_destroy(struct memory_history *history)
{
    if (history)
        free(history->words);
    free(history);
}

static void add_change(struct memory_history *history, uint64_t address, int64_t now)
{
    size_t count = history->change_count;

    while (count > 0 && history->changes[count - 1].address <= address)
        count--;
    if (count == HISTORY_CHANGES_MAX)
        address = history->changes[--count].address;
    history->changes[count].address = address;
    history->changes[count].time = now;
    history->change_count = count + 1;
}

/* How many words, from the top down, are the same as in the last update. */
static size_t count_unchanged(const struct memory_history *history, const uint64_t *words,
                              size_t count)
{
    size_t same = 0;

    while (same < MIN(count, history->word_count) &&
           words[count - 1 - same] == history->words[history->word_count - 1 - same])
        same++;
    return same;
}

struct memory_history *memory_history_update(struct memory_history *history, pid_t pid, int64_t now)
{
    struct mapping stack = {0};
    size_t size =
        find_mappings(pid, is_main_stack, &stack, 1) ? MIN(stack.size, HISTORY_DEPTH_MAX) : 0;
    uint64_t top = stack.start + stack.size;
    uint64_t *words = size ? malloc(size) : NULL;

    if (!history)
        history = calloc(1, sizeof(*history));
    if (!history || !words || memory_read(pid, top - size, words, size) != size) {
        free(words);
        memory_history_destroy(history);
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

int64_t memory_history_changed(const struct memory_history *history, uint64_t address)
{
    if (!history || history->top - address > history->word_count * sizeof(*history->words))
        return 0;
    for (size_t i = history->change_count; i-- > 0;) {
        if (history->changes[i].address >= address)
            return history->changes[i].time;
    }
    return 0;
}
