/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/os/process.h"
#include "common/text/units.h"

#define STATUS_MAX (1 << 20)

/* A thread that only spins still sleeps now and then, for a page fault or a lock. */
#define STRAY_SLEEPS 2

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

static bool read_stat(pid_t pid, pid_t tid, struct process *stat)
{
    struct page page;

    return read_page(pid, tid, "stat", &page) && procfs_stat(page.text, stat);
}

static int64_t time_of(uint64_t ticks)
{
    return (int64_t)ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

struct wait_channel task_wait_channel(pid_t pid, pid_t tid)
{
    struct wait_channel channel = {""};
    struct page page;

    if (read_page(pid, tid, "wchan", &page) && strcmp(page.text, "0") != 0)
        snprintf(channel.name, sizeof(channel.name), "%s", page.text);
    return channel;
}

static enum pose pose_by_state(char state)
{
    switch (state) {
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

static void read_call(pid_t pid, struct task *task)
{
    struct system_call call;
    struct page page;

    if (!read_page(pid, task->tid, "syscall", &page) || !procfs_syscall(page.text, &call))
        return;
    if (call.running) {
        task->pose = POSE_RUNNING;
        return;
    }
    task->in_call = true;
    task->sp = call.sp;
    task->pc = call.pc;
    task->restartable = task->pose == POSE_STOPPED || call.number == SYS_restart_syscall;
    for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
        if (task->pose == POSE_BLOCKED && call.number == calls[i].number) {
            task->pose = calls[i].pose;
            task->restartable = calls[i].restartable;
        }
    }
    /* Unlike a socket's, a pipe's read has no time-out to make it fail. */
    if (call.number == SYS_read && strstr(task_wait_channel(pid, task->tid).name, "pipe"))
        task->restartable = true;
}

/* With many CPUs or groups the file is long, and the count is at its end. */
static uint64_t read_sleeps(pid_t pid, pid_t tid)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/status", pid, tid);

    char *status = file_read(path, STATUS_MAX, NULL, NULL);
    uint64_t sleeps = status ? procfs_count(status, "voluntary_ctxt_switches:") : 0;

    free(status);
    return sleeps;
}

bool task_read(pid_t pid, pid_t tid, struct task *task)
{
    /* First, so that a thread which wakes while we read shows a higher count next time. */
    uint64_t sleeps = read_sleeps(pid, tid);
    struct process stat;
    struct page page;

    if (!read_stat(pid, tid, &stat))
        return false;
    *task = (struct task){
        .tid = tid,
        .pose = pose_by_state(stat.state),
        .sleeps = sleeps,
        .cpu = time_of(stat.user_ticks + stat.system_ticks),
        .user_cpu = time_of(stat.user_ticks),
    };
    memcpy(task->name, stat.name, sizeof(task->name));
    if (task->pose != POSE_RUNNING)
        read_call(pid, task);
    if (task->pose == POSE_BLOCKED)
        task->pose = pose_by_channel(pid, tid);
    if (read_page(pid, tid, "schedstat", &page))
        procfs_schedstat(page.text, &task->cpu, &task->turns);
    return true;
}

bool task_is_steady(const struct task *now, const struct task *then)
{
    if (now->pose == POSE_RUNNING)
        return then->pose == POSE_RUNNING && now->sleeps - then->sleeps <= STRAY_SLEEPS;
    return then->pose != POSE_RUNNING && now->pc == then->pc && now->sp == then->sp;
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
    return procfs_count(page.text, "rchar:") + procfs_count(page.text, "wchar:") +
           procfs_count(page.text, "read_bytes:") + procfs_count(page.text, "write_bytes:");
}

struct descriptor {
    char link[48];
    struct word path; /* the start of the one that it was opened by, or "" */
};

static struct descriptor descriptor_of(pid_t pid, int fd)
{
    struct descriptor found = {0};

    snprintf(found.link, sizeof(found.link), "/proc/%d/fd/%d", pid, fd);
    (void)!readlink(found.link, found.path.text, sizeof(found.path.text) - 1);
    return found;
}

bool task_has_terminal(pid_t pid)
{
    struct descriptor input = descriptor_of(pid, STDIN_FILENO);

    return strncmp(input.path.text, "/dev/pts/", strlen("/dev/pts/")) == 0;
}

/* The name alone is not enough: for a repeatable run, a file may be mounted over the device. */
bool task_has_endless_device(pid_t tid, int fd)
{
    static const char *const devices[] = {"/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"};
    struct descriptor descriptor = descriptor_of(tid, fd);
    struct stat status;

    for (size_t i = 0; i < sizeof(devices) / sizeof(*devices); i++) {
        if (strcmp(descriptor.path.text, devices[i]) == 0)
            return stat(descriptor.link, &status) == 0 && S_ISCHR(status.st_mode);
    }
    return false;
}

static bool read_member(pid_t pid, struct member *member)
{
    const uint64_t keyboard = 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1);
    struct process stat;

    if (!read_stat(pid, 0, &stat) || (stat.state == 'Z' && stat.threads <= 1))
        return false;
    *member = (struct member){
        .pid = pid,
        .parent = stat.parent,
        .background = (stat.ignored & keyboard) == keyboard,
        .cpu = time_of(stat.user_ticks + stat.system_ticks),
        .pose = pose_by_state(stat.state),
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
