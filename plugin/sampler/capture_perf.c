/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Captures a running thread with perf_event, in a timer interrupt that no system call notices. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/perf_event.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "plugin/sampler/capture.h"

/* Of the thread's CPU time. A thread that yields as it spins may get only microseconds a turn. */
#define PERIOD_NANOSECONDS 25000
#define POLL_MILLISECONDS 2
#define RING_SIZE (64 << 10)

/* The kernel writes the registers in an order of its own. `order` maps DWARF's numbers to it. */
#if defined(__x86_64__)
#define SAMPLED_MASK 0xff01ff /* all but the flags and the segments */
#define SAMPLED_COUNT 17
#define SAMPLED_PC 8
static const uint8_t order[REGISTER_COUNT] = {0,  3,  2,  1,  4,  5,  6,  7, 9,
                                              10, 11, 12, 13, 14, 15, 16, 8};
#define SAMPLED_INDEX(dwarf) order[dwarf]
#else
#define SAMPLED_COUNT (REGISTER_COUNT + 1)
#define SAMPLED_MASK ((UINT64_C(1) << SAMPLED_COUNT) - 1)
#define SAMPLED_PC REGISTER_COUNT
#define SAMPLED_INDEX(dwarf) (dwarf)
#endif

struct sample_record {
    struct perf_event_header header;
    uint64_t abi;
    uint64_t registers[SAMPLED_COUNT];
    uint64_t stack_room;
    char stack[CAPTURE_STACK_SIZE];
    uint64_t stack_size;
};

/* kernel.perf_event_paranoid=2, the kernel's default, allows only samples outside the kernel. */
static int open_event(pid_t tid)
{
    struct perf_event_attr event = {
        .size = sizeof(event),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD_NANOSECONDS,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = SAMPLED_MASK,
        .sample_stack_user = CAPTURE_STACK_SIZE,
        .wakeup_events = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };

    return (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* For a node's first event and after its last, the kernel patches its own code, which interrupts
 * every CPU. An idle event of our own keeps that from happening in each round. */
static void hold_idle_event(void)
{
    static int fd = -1;

    if (fd < 0)
        fd = open_event(0);
}

/* The ring is new and gets one sample, so nothing in it wraps around. */
static const struct sample_record *find_sample(const struct perf_event_mmap_page *ring)
{
    const char *data = (const char *)ring + ring->data_offset;
    uint64_t end = MIN(__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), RING_SIZE);

    for (uint64_t at = 0; at + sizeof(struct sample_record) <= end;) {
        const struct sample_record *record = (const struct sample_record *)(data + at);

        if (record->header.type == PERF_RECORD_SAMPLE && record->header.size == sizeof(*record))
            return record;
        at += MAX(record->header.size, sizeof(record->header));
    }
    return NULL;
}

static int copy_sample(const struct sample_record *record, struct capture *capture)
{
    if (record->abi != PERF_SAMPLE_REGS_ABI_64) {
        errno = ENOEXEC;
        return -1;
    }
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        capture->registers[i] = record->registers[SAMPLED_INDEX(i)];
    capture->pc = record->registers[SAMPLED_PC];
    capture->only_sp = false;
    capture->stack_size = MIN(record->stack_size, CAPTURE_STACK_SIZE);
    memcpy(capture->stack, record->stack, capture->stack_size);
    return 0;
}

static int await_sample(pid_t pid, const struct thread_info *info, int fd, const void *ring,
                        int64_t deadline, struct capture *capture)
{
    /* The event turns itself off after one sample, whatever becomes of the sampler. */
    if (ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) < 0)
        return -1;
    do {
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, POLL_MILLISECONDS);

        const struct sample_record *record = find_sample(ring);

        if (record)
            return copy_sample(record, capture);
        if (!capture_is_valid(pid, info))
            return -1;
    } while (clock_steady() < deadline);
    errno = ETIMEDOUT;
    return -1;
}

int capture_perf(pid_t pid, const struct thread_info *info, int64_t timeout,
                 struct capture *capture)
{
    size_t size = (size_t)sysconf(_SC_PAGESIZE) + RING_SIZE;
    int fd = open_event(info->tid);

    if (fd < 0)
        return -1;
    hold_idle_event();

    void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int result = ring == MAP_FAILED
                     ? -1
                     : await_sample(pid, info, fd, ring, clock_steady() + timeout, capture);

    if (ring != MAP_FAILED)
        munmap(ring, size);
    file_close(fd);
    return result;
}
