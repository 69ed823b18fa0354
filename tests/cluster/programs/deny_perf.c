/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs a command as on a node that does not allow perf_event, which is Debian's and Ubuntu's
 * default.
 *
 *     deny_perf [--stick] COMMAND...
 *
 * With --stick, a tracer that has stopped a thread also hangs when it asks for the registers. */
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

int main(int argc, char **argv)
{
    int sticks = argc > 1 && strcmp(argv[1], "--stick") == 0;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EACCES),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, PTRACE_GETREGSET, 0, 1),
        BPF_STMT(BPF_RET, sticks ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, sticks ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0,
                &filter) < 0) {
        perror("seccomp");
        return 1;
    }

    /* The call waits for an answer for as long as somebody holds the listener. */
    if (sticks && fork() == 0)
        return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || pause();
    execvp(argv[1 + sticks], argv + 1 + sticks);
    perror("exec");
    return 127;
}
