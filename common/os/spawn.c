/* SPDX-License-Identifier: MIT */
#include "common/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/process.h"

#define EXEC_TIMEOUT_MS 2000

/* A process that is stuck in the kernel may survive SIGKILL, and is then left unreaped. */
#define REAP_TIMEOUT (100 * MILLISECOND)

/* slurmstepd is exempt from the OOM killer, and a user's program must not inherit that. */
static void reset_oom_score(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY);

    if (fd >= 0) {
        file_write_all(fd, "0", 1);
        close(fd);
    }
}

static int switch_user(const struct spawn_user *user)
{
    if (!user)
        return 0;
    /* The caller may have set its effective uid to the user's. Only root can drop all ids. */
    if (getuid() == 0 &&
        (seteuid(0) < 0 || setgroups((size_t)user->group_count, user->groups) < 0 ||
         setresgid(user->gid, user->gid, user->gid) < 0))
        return -1;
    reset_oom_score();
    return setresuid(user->uid, user->uid, user->uid);
}

/* Moves the descriptors to their numbers, and `*report` to the next one. They are first copied
 * above that range, so that no dup3 overwrites a descriptor that is still needed. */
static int arrange_fds(const struct spawn *spawn, int *report)
{
    int count = spawn->fd_count;
    int copies[count + 1];
    int null = open("/dev/null", O_RDWR);

    for (int i = 0; i <= count; i++) {
        int fd = i == count ? *report : spawn->fds[i];

        copies[i] = fcntl(fd < 0 ? null : fd, F_DUPFD, count + 1);
        if (copies[i] < 0)
            return -1;
    }
    *report = copies[count];
    for (int i = 0; i <= count; i++) {
        if (dup3(copies[i], i, i == count ? O_CLOEXEC : 0) < 0)
            return -1;
    }
    *report = count;
    process_close_from(count + 1);
    return 0;
}

_Noreturn static void run_child(const struct spawn *spawn, int report)
{
    pid_t pid = spawn->orphan ? fork() : 0;

    if (pid > 0)
        _exit(0);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    if (pid == 0 && setsid() >= 0 && arrange_fds(spawn, &report) == 0 &&
        switch_user(spawn->user) == 0)
        execvpe(spawn->path, spawn->argv, spawn->envp);

    int cause = errno;

    _exit(write(report, &cause, sizeof(cause)) < 0 ? 126 : 127);
}

pid_t spawn_program(const struct spawn *spawn)
{
    sigset_t all;
    sigset_t before;
    int report[2];

    if (pipe2(report, O_CLOEXEC) < 0)
        return -1;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    pid_t pid = fork();
    int cause = pid < 0 ? errno : 0;

    if (pid == 0)
        run_child(spawn, report[1]);
    close(report[1]);
    if (pid > 0 && (poll(&(struct pollfd){report[0], POLLIN, 0}, 1, EXEC_TIMEOUT_MS) == 0 ||
                    read(report[0], &cause, sizeof(cause)) <= 0))
        cause = 0;
    close(report[0]);
    if (pid > 0 && (spawn->orphan || cause))
        waitpid(pid, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    if (cause)
        return -1;
    return spawn->orphan ? 0 : pid;
}

static void read_until(int fd, int64_t deadline, size_t max, struct text *out)
{
    char chunk[4096];

    while (clock_steady() < deadline) {
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, clock_poll_timeout(deadline)) <= 0)
            continue;

        ssize_t count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));

        if (count <= 0)
            return;

        size_t kept = (size_t)count < max ? (size_t)count : max;

        text_add_bytes(out, chunk, kept);
        max -= kept;
    }
}

pid_t spawn_wait(pid_t pid, int64_t deadline, int *status)
{
    long pause_ns = 100000;
    pid_t reaped;

    while ((reaped = waitpid(pid, status, WNOHANG)) == 0 && clock_steady() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
        pause_ns += pause_ns < 1000000 ? 100000 : 0;
    }
    return reaped;
}

/* Reads what the child writes to `fd`, which it closes, and returns as spawn_capture does. */
static int await_child(pid_t pid, int fd, int64_t timeout, size_t max, struct text *out)
{
    int64_t deadline = clock_steady() + timeout;
    int status = 0;

    if (pid > 0)
        read_until(fd, deadline, max, out);
    file_close(fd);
    if (pid < 0)
        return -1;

    pid_t reaped = spawn_wait(pid, deadline, &status);

    if (reaped == 0) {
        kill(-pid, SIGKILL);
        spawn_wait(pid, clock_steady() + REAP_TIMEOUT, &status);
        errno = ETIMEDOUT;
    }
    return reaped > 0 ? status : -1;
}

int spawn_capture(char *const *argv, bool errors, int64_t timeout, size_t max, struct text *out)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;

    pid_t pid = spawn_program(&(struct spawn){.path = argv[0],
                                              .argv = argv,
                                              .envp = environ,
                                              .fds = (int[]){-1, ends[1], errors ? ends[1] : -1},
                                              .fd_count = 3});

    file_close(ends[1]);
    return await_child(pid, ends[0], timeout, max, out);
}

/* The result goes through a pipe, since a caller that ignores SIGCHLD gets no wait status. */
int spawn_test(bool (*test)(const void *arg), const void *arg, int64_t timeout)
{
    struct text answer = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;

    pid_t pid = fork();

    if (pid == 0) {
        setsid();
        dup2(ends[1], 0);
        process_close_from(1);
        _exit(file_write_all(0, test(arg) ? "y" : "n", 1) < 0);
    }
    file_close(ends[1]);
    await_child(pid, ends[0], timeout, 1, &answer);

    int result = answer.length ? *answer.data == 'y' : -1;

    text_clear(&answer);
    return result;
}
