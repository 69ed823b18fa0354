/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/tail.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/text/sanitize.h"

#define LINE_SIZE 1024

static size_t read_ring(const struct slot *slot, char *bytes, bool *cut)
{
    uint64_t total = slot->tail_bytes;
    size_t count = total < TAIL_SIZE ? (size_t)total : TAIL_SIZE;

    for (size_t i = 0; i < count; i++)
        bytes[i] = slot->tail[(total - count + i) % TAIL_SIZE];
    *cut = total > TAIL_SIZE;
    return count;
}

static bool has_own_log(const struct rank *rank)
{
    const struct agent *agent = rank->agent;

    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (&agent->ranks[i] != rank && strcmp(agent->ranks[i].slot->log, rank->slot->log) == 0)
            return false;
    }
    return *rank->slot->log != '\0';
}

static size_t read_log(const struct slot *slot, char *bytes, bool *cut)
{
    int fd = open(slot->log, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return 0;

    off_t from = lseek(fd, 0, SEEK_END) - TAIL_SIZE;

    *cut = from > slot->log_offset;

    ssize_t count = pread(fd, bytes, TAIL_SIZE, *cut ? from : slot->log_offset);

    close(fd);
    return count > 0 ? (size_t)count : 0;
}

/* Progress bars redraw a line with CRs. Keep only the last part, as a terminal would show it. */
static void add_line(struct text *lines, const char *line, size_t length)
{
    char clean[LINE_SIZE];

    while (length > 0 && line[length - 1] == '\r')
        length--;

    const char *redrawn = memrchr(line, '\r', length);
    size_t skip = redrawn ? (size_t)(redrawn + 1 - line) : 0;

    text_add(lines, "%s\n", sanitize_bytes(clean, sizeof(clean), line + skip, length - skip));
}

char *tail_read(const struct rank *rank)
{
    const struct slot *slot = rank->slot;

    if (!slot->relayed && !has_own_log(rank))
        return NULL;

    char bytes[TAIL_SIZE];
    bool cut = false;
    size_t count = slot->relayed ? read_ring(slot, bytes, &cut) : read_log(slot, bytes, &cut);
    struct text lines = {0};

    for (size_t at = 0; at < count;) {
        const char *end = memchr(bytes + at, '\n', count - at);
        size_t length = end ? (size_t)(end - bytes) - at : count - at;

        /* The first line may have lost its start. It is kept only if there is no other. */
        if (at > 0 || !cut || length + 1 >= count)
            add_line(&lines, bytes + at, length);
        at += length + 1;
    }
    return text_take(&lines);
}
