/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/os/process.h"
#include "common/text/units.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_IGNORED = 33,
};

/* Fields of /proc/PID/syscall. */
#define CALL_WORDS 9

static const struct {
    long number;
    enum pose pose;
    bool restartable;
} calls[] = {
    {SYS_nanosleep, POSE_NAP, true},
    {SYS_clock_nanosleep, POSE_NAP, true},
    {SYS_futex, POSE_LOCK, true},
    {SYS_wait4, POSE_CHILD, true},
    {SYS_waitid, POSE_CHILD, true},
    {SYS_rt_sigsuspend, POSE_CHILD, true}, /* how dash and timeout wait */
    {SYS_ppoll, POSE_POLL, true},
    {SYS_pselect6, POSE_POLL, true},
    {SYS_epoll_pwait, POSE_POLL, false},
#ifdef SYS_pause
    {SYS_pause, POSE_NAP, true},
    {SYS_poll, POSE_POLL, true},
    {SYS_select, POSE_POLL, true},
    {SYS_epoll_wait, POSE_POLL, false},
#endif
};

/* Where the call's number is hidden, parts of the names of wait channels. */
static const struct {
    const char *part;
    enum pose pose;
} channels[] = {
    {"nanosleep", POSE_NAP}, {"pause", POSE_NAP},   {"futex", POSE_LOCK},
    {"poll", POSE_POLL},     {"select", POSE_POLL}, {"sigsuspend", POSE_CHILD},
    {"do_wait", POSE_CHILD},
};

struct page {
    char text[4096];
};

/* Reads a file of a thread, or of the process if `tid` is 0. It reads as "" if it cannot. */
static bool read_page(pid_t pid, pid_t tid, const char *name, struct page *page)
{
    char path[64];

    if (tid)
        snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
    else
        snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, page->text, sizeof(page->text) - 1);

    if (fd >= 0)
        close(fd);
    page->text[count > 0 ? count : 0] = '\0';
    return count > 0;
}

/* The name may hold spaces and brackets, so the other fields count from its last bracket. */
static const char *stat_field(const struct page *stat, int number)
{
    const char *field = strrchr(stat->text, ')');

    for (int i = STAT_STATE; field && i <= number; i++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : "";
}

static uint64_t stat_number(const struct page *stat, int number)
{
    return strtoull(stat_field(stat, number), NULL, 10);
}

static int64_t stat_cpu(const struct page *stat)
{
    uint64_t ticks = stat_number(stat, STAT_USER_TIME) + stat_number(stat, STAT_SYSTEM_TIME);

    return (int64_t)ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

static uint64_t labelled(const struct page *page, const char *label)
{
    const char *found = strstr(page->text, label);

    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

struct wait_channel task_wait_channel(pid_t pid, pid_t tid)
{
    struct wait_channel channel = {""};
    struct page page;

    if (read_page(pid, tid, "wchan", &page) && strcmp(page.text, "0") != 0)
        snprintf(channel.name, sizeof(channel.name), "%s", page.text);
    return channel;
}

static enum pose pose_by_state(const struct page *stat)
{
    switch (*stat_field(stat, STAT_STATE)) {
    case 'R':
        return POSE_RUNNING;
    case 'T':
    case 't':
        return POSE_STOPPED;
    case 'Z':
        return POSE_LOCK; /* a main thread that has left the work to the others */
    default:
        return POSE_BLOCKED;
    }
}

static enum pose pose_by_channel(pid_t pid, pid_t tid)
{
    struct wait_channel channel = task_wait_channel(pid, tid);

    /* With nothing to go by, it may be waiting for any thread or child of its own. */
    if (!channel.name[0])
        return POSE_POLL;
    for (size_t i = 0; i < sizeof(channels) / sizeof(*channels); i++) {
        if (strstr(channel.name, channels[i].part))
            return channels[i].pose;
    }
    return POSE_BLOCKED;
}

/* The file has the call's number, its arguments if it is in one, and then sp and pc. */
static void read_call(pid_t pid, struct task *task)
{
    uint64_t words[CALL_WORDS];
    size_t count = 0;
    struct page page;

    read_page(pid, task->tid, "syscall", &page);
    if (strncmp(page.text, "running", 7) == 0)
        task->pose = POSE_RUNNING;
    for (char *next = page.text, *end; count < CALL_WORDS; next = end, count++) {
        words[count] = strtoull(next, &end, 0);
        if (end == next)
            break;
    }
    if (count < 3)
        return;
    task->in_call = true;
    task->sp = words[count - 2];
    task->pc = words[count - 1];
    task->restartable = task->pose == POSE_STOPPED || words[0] == SYS_restart_syscall;
    for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
        if (task->pose == POSE_BLOCKED && words[0] == (uint64_t)calls[i].number) {
            task->pose = calls[i].pose;
            task->restartable = calls[i].restartable;
        }
    }
    /* Unlike a socket's, a pipe's read has no time-out to make it fail. */
    if (words[0] == SYS_read && strstr(task_wait_channel(pid, task->tid).name, "pipe"))
        task->restartable = true;
}

/* With many CPUs or groups the file is long, and the count is at its end. */
static uint64_t read_sleeps(pid_t pid, pid_t tid)
{
    static const char label[] = "voluntary_ctxt_switches:";
    char line[256];
    uint64_t sleeps = 0;

    snprintf(line, sizeof(line), "/proc/%d/task/%d/status", pid, tid);

    FILE *file = fopen(line, "re");

    while (file && fgets(line, sizeof(line), file)) {
        if (strncmp(line, label, sizeof(label) - 1) == 0)
            sleeps = strtoull(line + sizeof(label) - 1, NULL, 10);
    }
    if (file)
        fclose(file);
    return sleeps;
}

bool task_read(pid_t pid, pid_t tid, struct task *task)
{
    /* First, so that a thread which wakes while we read shows a higher count next time. */
    uint64_t sleeps = read_sleeps(pid, tid);
    struct page page;

    if (!read_page(pid, tid, "stat", &page) || !*stat_field(&page, STAT_STATE))
        return false;

    const char *name = strchr(page.text, '(') + 1;

    *task = (struct task){
        .tid = tid, .pose = pose_by_state(&page), .sleeps = sleeps, .cpu = stat_cpu(&page)};
    snprintf(task->name, sizeof(task->name), "%.*s", (int)(strrchr(name, ')') - name), name);
    if (task->pose != POSE_RUNNING)
        read_call(pid, task);
    if (task->pose == POSE_BLOCKED)
        task->pose = pose_by_channel(pid, tid);
    if (read_page(pid, tid, "schedstat", &page) && page.text[0] != '0' && strchr(page.text, ' ')) {
        task->cpu = strtoll(page.text, NULL, 10) / 1000;
        task->turns = strtoull(strrchr(page.text, ' '), NULL, 10);
    }
    return true;
}

size_t task_list(pid_t pid, pid_t *tids, size_t most)
{
    char path[32];
    size_t count = 0;

    snprintf(path, sizeof(path), "/proc/%d/task", pid);

    DIR *folder = opendir(path);

    if (!folder)
        return 0;
    tids[count++] = pid;
    for (struct dirent *entry; count < most && (entry = readdir(folder));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (tid > 0 && tid != pid)
            tids[count++] = tid;
    }
    closedir(folder);
    return count;
}

uint64_t task_bytes(pid_t pid, pid_t tid)
{
    struct page page;

    /* The last two also grow during one long call, and through mapped files. */
    read_page(pid, tid, "io", &page);
    return labelled(&page, "rchar:") + labelled(&page, "wchar:") +
           labelled(&page, "\nread_bytes:") + labelled(&page, "\nwrite_bytes:");
}

bool task_has_terminal(pid_t pid)
{
    static const char prefix[] = "/dev/pts/";
    char path[32];
    char target[sizeof(prefix)] = "";

    snprintf(path, sizeof(path), "/proc/%d/fd/0", pid);
    return readlink(path, target, sizeof(target) - 1) > 0 && strcmp(target, prefix) == 0;
}

static bool read_member(pid_t pid, struct member *member)
{
    const uint64_t keyboard = 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1);
    struct page stat;

    if (!read_page(pid, 0, "stat", &stat) ||
        (*stat_field(&stat, STAT_STATE) == 'Z' && stat_number(&stat, STAT_THREADS) <= 1))
        return false;
    *member = (struct member){
        .pid = pid,
        .parent = (pid_t)stat_number(&stat, STAT_PARENT),
        .background = (stat_number(&stat, STAT_IGNORED) & keyboard) == keyboard,
        .cpu = stat_cpu(&stat),
        .pose = pose_by_state(&stat),
    };
    if (member->pose == POSE_BLOCKED)
        member->pose = pose_by_channel(pid, pid);
    return true;
}

size_t task_family(pid_t root, struct member members[FAMILY_MAX])
{
    pid_t pids[FAMILY_MAX];
    size_t listed = process_tree(root, pids, FAMILY_MAX);
    size_t count = 0;

    for (size_t i = 0; i < listed; i++) {
        if (read_member(pids[i], &members[count]))
            count++;
        else if (i == 0)
            break;
    }
    return count;
}
