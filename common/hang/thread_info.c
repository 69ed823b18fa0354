/* SPDX-License-Identifier: MIT */
#include "common/hang/thread_info.h"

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
#include "common/os/path.h"
#include "common/os/process.h"
#include "common/text/prefix.h"
#include "common/text/units.h"

#define STATUS_MAX (1 << 20)

/* A thread that only spins still sleeps now and then, for a page fault or a lock. */
#define STRAY_SLEEPS 2

static const struct {
    long number;
    enum thread_state state;
    bool restartable;
} calls[] = {
    {SYS_nanosleep, THREAD_SLEEP, true},
    {SYS_clock_nanosleep, THREAD_SLEEP, true},
    {SYS_futex, THREAD_FUTEX, true},
    {SYS_wait4, THREAD_WAIT_CHILD, true},
    {SYS_waitid, THREAD_WAIT_CHILD, true},
    {SYS_rt_sigsuspend, THREAD_WAIT_CHILD, true}, /* how dash and timeout wait */
    {SYS_ppoll, THREAD_POLL, true},
    {SYS_pselect6, THREAD_POLL, true},
    {SYS_epoll_pwait, THREAD_POLL, false},
#ifdef SYS_pause
    {SYS_pause, THREAD_SLEEP, true},
    {SYS_poll, THREAD_POLL, true},
    {SYS_select, THREAD_POLL, true},
    {SYS_epoll_wait, THREAD_POLL, false},
#endif
};

/* Where /proc hides the system call's number, the wait channel's name is used instead. */
static const struct {
    const char *substring;
    enum thread_state state;
} channels[] = {
    {"nanosleep", THREAD_SLEEP},    {"pause", THREAD_SLEEP}, {"futex", THREAD_FUTEX},
    {"poll", THREAD_POLL},          {"select", THREAD_POLL}, {"sigsuspend", THREAD_WAIT_CHILD},
    {"do_wait", THREAD_WAIT_CHILD},
};

struct page {
    char text[4096];
};

/* A file of a thread, or of the process if `tid` is 0. */
static struct path path_of(pid_t pid, pid_t tid, const char *name)
{
    return tid ? path_format("/proc/%d/task/%d/%s", pid, tid, name)
               : path_format("/proc/%d/%s", pid, name);
}

/* On failure the text is empty. */
static bool read_page(pid_t pid, pid_t tid, const char *name, struct page *page)
{
    int fd = open(path_of(pid, tid, name).text, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, page->text, sizeof(page->text) - 1);

    file_close(fd);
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

struct wait_channel thread_info_wait_channel(pid_t pid, pid_t tid)
{
    struct wait_channel channel = {""};
    struct page page;

    if (read_page(pid, tid, "wchan", &page) && strcmp(page.text, "0") != 0)
        snprintf(channel.name, sizeof(channel.name), "%s", page.text);
    return channel;
}

static enum thread_state state_from_letter(char letter)
{
    switch (letter) {
    case 'R':
        return THREAD_RUNNING;
    case 'T':
    case 't':
        return THREAD_STOPPED;
    case 'Z':
        return THREAD_FUTEX; /* a main thread that has exited while the others run */
    default:
        return THREAD_BLOCKED;
    }
}

static enum thread_state state_from_channel(pid_t pid, pid_t tid)
{
    struct wait_channel channel = thread_info_wait_channel(pid, tid);

    /* Without a name, assume that it waits for one of its threads or children. */
    if (!channel.name[0])
        return THREAD_POLL;
    for (size_t i = 0; i < sizeof(channels) / sizeof(*channels); i++) {
        if (strstr(channel.name, channels[i].substring))
            return channels[i].state;
    }
    return THREAD_BLOCKED;
}

static void read_call(pid_t pid, struct thread_info *info)
{
    struct system_call call;
    struct page page;

    if (!read_page(pid, info->tid, "syscall", &page) || !procfs_syscall(page.text, &call))
        return;
    if (call.running) {
        info->state = THREAD_RUNNING;
        return;
    }
    info->in_call = true;
    info->sp = call.sp;
    info->pc = call.pc;
    info->restartable = info->state == THREAD_STOPPED || call.number == SYS_restart_syscall;
    for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
        if (info->state == THREAD_BLOCKED && call.number == calls[i].number) {
            info->state = calls[i].state;
            info->restartable = calls[i].restartable;
        }
    }
    /* Unlike a read of a socket, a read of a pipe has no timeout and is always resumed. */
    if (call.number == SYS_read && strstr(thread_info_wait_channel(pid, info->tid).name, "pipe"))
        info->restartable = true;
}

/* With many CPUs or groups the file is long, and the count is at its end. */
static uint64_t read_sleeps(pid_t pid, pid_t tid)
{
    char *status = file_read(path_of(pid, tid, "status").text, STATUS_MAX, NULL, NULL);
    uint64_t sleeps = status ? procfs_count(status, "voluntary_ctxt_switches:") : 0;

    free(status);
    return sleeps;
}

bool thread_info_read(pid_t pid, pid_t tid, struct thread_info *info)
{
    /* First, so that a thread which wakes while we read shows a higher count next time. */
    uint64_t sleeps = read_sleeps(pid, tid);
    struct process stat;
    struct page page;

    if (!read_stat(pid, tid, &stat))
        return false;
    *info = (struct thread_info){
        .tid = tid,
        .state = state_from_letter(stat.state),
        .sleeps = sleeps,
        .cpu = time_of(stat.user_ticks + stat.system_ticks),
        .user_cpu = time_of(stat.user_ticks),
    };
    memcpy(info->name, stat.name, sizeof(info->name));
    if (info->state != THREAD_RUNNING)
        read_call(pid, info);
    if (info->state == THREAD_BLOCKED)
        info->state = state_from_channel(pid, tid);
    if (read_page(pid, tid, "schedstat", &page))
        procfs_schedstat(page.text, &info->cpu, &info->turns);
    return true;
}

bool thread_info_is_steady(const struct thread_info *now, const struct thread_info *then)
{
    if (now->state == THREAD_RUNNING)
        return then->state == THREAD_RUNNING && now->sleeps - then->sleeps <= STRAY_SLEEPS;
    return then->state != THREAD_RUNNING && now->pc == then->pc && now->sp == then->sp;
}

size_t thread_info_list(pid_t pid, pid_t *tids, size_t most)
{
    DIR *directory = opendir(path_of(pid, 0, "task").text);
    size_t count = 0;

    if (!directory)
        return 0;
    tids[count++] = pid;
    for (struct dirent *entry; count < most && (entry = readdir(directory));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (tid > 0 && tid != pid)
            tids[count++] = tid;
    }
    closedir(directory);
    return count;
}

uint64_t thread_info_io_bytes(pid_t pid, pid_t tid)
{
    struct page page;

    /* The last two also grow during one long call, and through mapped files. */
    read_page(pid, tid, "io", &page);
    return procfs_count(page.text, "rchar:") + procfs_count(page.text, "wchar:") +
           procfs_count(page.text, "read_bytes:") + procfs_count(page.text, "write_bytes:");
}

/* The start of a descriptor's link in /proc, or "". Unlike stat, this cannot block. */
static struct word fd_target(pid_t pid, int fd)
{
    struct word target = {""};

    (void)!readlink(path_format("/proc/%d/fd/%d", pid, fd).text, target.text,
                    sizeof(target.text) - 1);
    return target;
}

ino_t thread_info_pipe_inode(pid_t pid, int fd)
{
    struct word target = fd_target(pid, fd);
    const char *inode = skip_prefix(target.text, "pipe:[");

    return inode ? strtoull(inode, NULL, 10) : 0;
}

bool thread_info_has_terminal(pid_t pid)
{
    return starts_with(fd_target(pid, STDIN_FILENO).text, "/dev/pts/");
}

/* The name alone is not enough: for a repeatable run, a file may be mounted over the device. */
bool thread_info_has_endless_device(pid_t tid, int fd)
{
    static const char *const devices[] = {"/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"};
    struct word target = fd_target(tid, fd);
    struct stat status;

    for (size_t i = 0; i < sizeof(devices) / sizeof(*devices); i++) {
        if (strcmp(target.text, devices[i]) == 0)
            return stat(path_format("/proc/%d/fd/%d", tid, fd).text, &status) == 0 &&
                   S_ISCHR(status.st_mode);
    }
    return false;
}

static bool read_process(pid_t pid, struct process_state *process)
{
    const uint64_t keyboard = 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1);
    struct process stat;

    if (!read_stat(pid, 0, &stat) || (stat.state == 'Z' && stat.threads <= 1))
        return false;
    *process = (struct process_state){
        .pid = pid,
        .parent = stat.parent,
        .background = (stat.ignored & keyboard) == keyboard,
        .cpu = time_of(stat.user_ticks + stat.system_ticks),
        .state = state_from_letter(stat.state),
    };
    if (process->state == THREAD_BLOCKED)
        process->state = state_from_channel(pid, pid);
    return true;
}

size_t thread_info_list_processes(pid_t root, struct process_state processes[RANK_PROCESSES_MAX])
{
    pid_t pids[RANK_PROCESSES_MAX];
    size_t listed = process_tree(root, pids, RANK_PROCESSES_MAX);
    size_t count = 0;

    for (size_t i = 0; i < listed; i++) {
        if (read_process(pids[i], &processes[count]))
            count++;
        else if (i == 0)
            break;
    }
    return count;
}
