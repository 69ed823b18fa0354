/* SPDX-License-Identifier: MIT */
#include "common/os/procfs.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/text/prefix.h"

/* Fields of PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_REAPED_USER_TIME = 16,
    STAT_REAPED_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_IGNORED = 33,
    STAT_EXIT_CODE = 52,
};

/* PID/syscall has the call's number, six arguments if the thread is in a call, sp and pc. */
#define CALL_WORDS_MIN 3
#define CALL_WORDS_MAX 9

/* Reads up to `max` numbers from the start of the text, and returns how many. */
static size_t read_numbers(const char *text, int base, uint64_t *numbers, size_t max)
{
    size_t count = 0;

    for (char *end; count < max; text = end, count++) {
        numbers[count] = strtoull(text, &end, base);
        if (end == text)
            break;
    }
    return count;
}

/* The name may contain spaces and parentheses, so count the other fields from the last ")". */
bool procfs_stat(const char *text, struct process *process)
{
    const char *open = strchr(text, '(');
    const char *close = open ? strrchr(open, ')') : NULL;
    uint64_t fields[STAT_EXIT_CODE + 1] = {0};

    if (!close || close[1] != ' ' || !close[2])
        return false;

    size_t last =
        STAT_STATE + read_numbers(close + 3, 10, fields + STAT_PARENT, STAT_EXIT_CODE - STAT_STATE);

    if (last < STAT_PARENT)
        return false;
    *process = (struct process){
        .state = close[2],
        .parent = (pid_t)fields[STAT_PARENT],
        .user_ticks = fields[STAT_USER_TIME],
        .system_ticks = fields[STAT_SYSTEM_TIME],
        .reaped_ticks = fields[STAT_REAPED_USER_TIME] + fields[STAT_REAPED_SYSTEM_TIME],
        .threads = fields[STAT_THREADS],
        .ignored = fields[STAT_IGNORED],
        .wait_status = last == STAT_EXIT_CODE ? (int)fields[STAT_EXIT_CODE] : -1,
    };
    snprintf(process->name, sizeof(process->name), "%.*s", (int)(close - open - 1), open + 1);
    return true;
}

bool procfs_syscall(const char *text, struct system_call *call)
{
    uint64_t words[CALL_WORDS_MAX];
    size_t count = read_numbers(text, 0, words, CALL_WORDS_MAX);

    if (starts_with(text, "running"))
        *call = (struct system_call){.running = true};
    else if (count >= CALL_WORDS_MIN)
        *call = (struct system_call){false, (int64_t)words[0], words[count - 2], words[count - 1]};
    else
        return false;
    return true;
}

bool procfs_schedstat(const char *text, int64_t *cpu, uint64_t *slices)
{
    uint64_t words[3];

    if (read_numbers(text, 10, words, 3) < 3 || words[0] == 0)
        return false;
    *cpu = (int64_t)(words[0] / 1000);
    *slices = words[2];
    return true;
}

uint64_t procfs_count(const char *text, const char *label)
{
    for (const char *line = text; *line; line = skip_line(line)) {
        if (starts_with(line, label))
            return strtoull(line + strlen(label), NULL, 10);
    }
    return 0;
}

size_t procfs_children(const char *text, pid_t *pids, size_t max)
{
    size_t count = 0;

    for (char *end; count < max && (pids[count] = (pid_t)strtol(text, &end, 10)) > 0; text = end)
        count++;
    return count;
}

bool procfs_mapping(const char *line, struct mapping *mapping)
{
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;

    if (end <= start)
        return false;
    *mapping = (struct mapping){start, end - start, starts_with(rest, " rw-s "), rest};

    /* Skip the permissions, the offset, the device and the inode. */
    for (int i = 0; i < 4; i++) {
        mapping->name += strspn(mapping->name, " ");
        mapping->name += strcspn(mapping->name, " ");
    }
    mapping->name += strspn(mapping->name, " ");
    return true;
}
