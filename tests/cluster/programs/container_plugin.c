/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Another site's SPANK plugin, which treats tasks as pyxis does. Its task_init works once for each
 * task, leaves a daemon behind, and moves the task to where the folder in its argument is hidden.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

SPANK_PLUGIN(container, 1)

static _Atomic uint32_t *entered;

int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
    entered =
        mmap(NULL, sizeof(*entered), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return entered == MAP_FAILED ? -1 : 0;
}

static pid_t start_daemon(void)
{
    pid_t pid = fork();

    if (pid == 0) {
        closefrom(0);
        execl("/bin/sleep", "sleep", "200", NULL);
        _exit(1);
    }
    return pid;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    uint32_t tasks = 0;
    char daemon[16];

    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks);
    if (++*entered > tasks) {
        slurm_error("container: more tasks have come than the step has");
        return -1;
    }
    snprintf(daemon, sizeof(daemon), "%d", start_daemon());
    spank_setenv(spank, "CONTAINER_DAEMON", daemon, 1);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -1;
    return mount("none", argv[0], "tmpfs", 0, NULL);
}
