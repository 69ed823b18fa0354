/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Uses seccomp's notifications (Linux 5.8). Unlike a preloaded library they also see the calls that
 * libc makes for stdio and scandir, and unlike ptrace they work with the sanitizers. */
#include "tests/crash/intercept.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NONE (-1)
#define CALL(name, fd, path, effect)                                                               \
    {                                                                                              \
#name, SYS_##name, fd, path, effect                                                        \
    }
#define ON_FD(name) CALL(name, 0, NONE, CALL_OTHER)
#define ON_PATH(name) CALL(name, NONE, 0, CALL_OTHER)
#define ON_PATH_AT(name) CALL(name, 0, 1, CALL_OTHER)

/* Which arguments name the file. A call on two files counts for the file that it creates or writes.
 */
static const struct signature {
    const char *name;
    int number;
    int fd;
    int path;
    enum call_effect effect;
} signatures[] = {
    CALL(fsync, 0, NONE, CALL_SYNCS_FILE),
    CALL(fdatasync, 0, NONE, CALL_SYNCS_FILE),
    CALL(syncfs, 0, NONE, CALL_SYNCS_ALL),
    CALL(copy_file_range, 2, NONE, CALL_OTHER),
    CALL(splice, 2, NONE, CALL_OTHER),
    CALL(mmap, 4, NONE, CALL_OTHER),
    CALL(linkat, 2, 3, CALL_OTHER),
    CALL(renameat2, 2, 3, CALL_OTHER),
    CALL(symlinkat, 1, 2, CALL_OTHER),
    ON_FD(close),
    ON_FD(fallocate),
    ON_FD(fchmod),
    ON_FD(fchown),
    ON_FD(fcntl),
    ON_FD(flock),
    ON_FD(fstat),
    ON_FD(ftruncate),
    ON_FD(getdents64),
    ON_FD(lseek),
    ON_FD(pread64),
    ON_FD(preadv),
    ON_FD(pwrite64),
    ON_FD(pwritev),
    ON_FD(read),
    ON_FD(readv),
    ON_FD(sendfile),
    ON_FD(sync_file_range),
    ON_FD(write),
    ON_FD(writev),
    ON_PATH(truncate),
    ON_PATH_AT(faccessat),
    ON_PATH_AT(faccessat2),
    ON_PATH_AT(fchmodat),
    ON_PATH_AT(fchownat),
    ON_PATH_AT(mkdirat),
    ON_PATH_AT(newfstatat),
    ON_PATH_AT(openat),
    ON_PATH_AT(readlinkat),
    ON_PATH_AT(statx),
    ON_PATH_AT(unlinkat),
#ifdef SYS_renameat
    CALL(renameat, 2, 3, CALL_OTHER),
#endif
#ifdef SYS_open
    CALL(link, NONE, 1, CALL_OTHER),
    CALL(rename, NONE, 1, CALL_OTHER),
    CALL(symlink, NONE, 1, CALL_OTHER),
    ON_PATH(access),
    ON_PATH(chmod),
    ON_PATH(creat),
    ON_PATH(lstat),
    ON_PATH(mkdir),
    ON_PATH(open),
    ON_PATH(readlink),
    ON_PATH(rmdir),
    ON_PATH(stat),
    ON_PATH(unlink),
#endif
};

#define SIGNATURE_COUNT (sizeof(signatures) / sizeof(signatures[0]))

struct run {
    char **command;
    const char *output;
    sem_t filtered;
    int listener; /* or a negated errno */
    _Atomic pid_t pid;
    int status;
};

static int install_filter(void)
{
    struct sock_filter code[SIGNATURE_COUNT + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [SIGNATURE_COUNT + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog program = {SIGNATURE_COUNT + 3, code};

    for (size_t i = 0; i < SIGNATURE_COUNT; i++)
        code[i + 1] = (struct sock_filter)BPF_JUMP(
            BPF_JMP | BPF_JEQ | BPF_K, (unsigned)signatures[i].number, SIGNATURE_COUNT - i, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);

    long fd =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);

    return fd < 0 ? -errno : (int)fd;
}

static void become_command(const struct run *run)
{
    int fd = open(run->output, O_WRONLY | O_TRUNC | O_APPEND | O_CLOEXEC);

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    execvp(run->command[0], run->command);
    warn("%s", run->command[0]);
    _exit(127);
}

/* A filter applies only to the thread that installs it, and its children. */
static void *start_and_reap(void *argument)
{
    struct run *run = argument;
    int status;

    run->listener = install_filter();
    sem_post(&run->filtered);
    if (run->listener < 0)
        return NULL;

    pid_t pid = fork();

    if (pid == 0)
        become_command(run);
    run->pid = pid;
    for (pid_t ended; (ended = wait(&status)) > 0;) {
        if (ended == pid)
            run->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return NULL;
}

static void read_string(pid_t pid, unsigned long long address, char text[PATH_MAX])
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/mem", pid);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = pread(fd, text, PATH_MAX - 1, (off_t)address);

    text[count > 0 ? count : 0] = '\0';
    close(fd);
}

/* Resolves as much of `path` as exists, and appends the rest. */
static void resolve(char *path, char out[PATH_MAX])
{
    char *slash = NULL;

    while (!realpath(path, out)) {
        char *earlier = strrchr(path, '/');

        *out = '\0';
        if (!earlier)
            return;
        if (slash)
            *slash = '/';
        slash = earlier;
        *slash = '\0';
    }
    if (slash)
        snprintf(out + strlen(out), PATH_MAX - strlen(out), "/%s", slash + 1);
}

static void describe(const struct seccomp_notif *notice, struct call *call)
{
    const struct signature *signature = signatures;
    char name[PATH_MAX] = "";
    char joined[2 * PATH_MAX];

    while (signature->number != notice->data.nr)
        signature++;
    *call = (struct call){.name = signature->name, .effect = signature->effect};

    int fd = signature->fd == NONE ? AT_FDCWD : (int)notice->data.args[signature->fd];

    if (fd == AT_FDCWD)
        snprintf(call->descriptor, sizeof(call->descriptor), "/proc/%u/cwd", notice->pid);
    else
        snprintf(call->descriptor, sizeof(call->descriptor), "/proc/%u/fd/%d", notice->pid, fd);
    if (signature->path != NONE)
        read_string((pid_t)notice->pid, notice->data.args[signature->path], name);
    if (!*name) {
        (void)!readlink(call->descriptor, call->path, sizeof(call->path) - 1);
        return;
    }
    snprintf(joined, sizeof(joined), "%s/%s", *name == '/' ? "" : call->descriptor, name);
    resolve(joined, call->path);
}

static bool is_below(const char *path, const char *root)
{
    size_t length = strlen(root);

    return strncmp(path, root, length) == 0 && (path[length] == '/' || !path[length]);
}

static void serve(struct run *run, const char *root, intercept_fn *decide, void *context)
{
    struct pollfd listener = {.fd = run->listener, .events = POLLIN};
    bool killed = false;

    while (poll(&listener, 1, -1) < 0 || !(listener.revents & POLLHUP)) {
        struct seccomp_notif notice = {0};
        struct call call;

        if (ioctl(run->listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
            continue;
        describe(&notice, &call);

        int decision = !killed && is_below(call.path, root) ? decide(&call, context) : 0;
        struct seccomp_notif_resp response = {
            .id = notice.id,
            .error = -decision,
            .flags = decision ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE,
        };

        if (decision == INTERCEPT_KILL && run->pid > 0)
            killpg(run->pid, SIGKILL);
        killed |= decision == INTERCEPT_KILL;
        /* A process that has left the group dies at its next call. */
        if (killed && getpgid((pid_t)notice.pid) != getpgrp())
            kill((pid_t)notice.pid, SIGKILL);
        else
            ioctl(run->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
}

int intercept_run(char **command, const char *output, const char *root, intercept_fn *decide,
                  void *context)
{
    struct run run = {.command = command, .output = output, .status = 127};
    pthread_t thread;

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sem_init(&run.filtered, 0, 0);
    if (pthread_create(&thread, NULL, start_and_reap, &run) != 0)
        errx(2, "cannot start a thread");
    sem_wait(&run.filtered);
    if (run.listener < 0)
        errx(INTERCEPT_UNSUPPORTED, "seccomp's notifications are not to be had here: %s",
             strerror(-run.listener));
    serve(&run, root, decide, context);
    pthread_join(thread, NULL);
    close(run.listener);
    return run.status;
}
