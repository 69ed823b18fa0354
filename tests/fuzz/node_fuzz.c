/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that a node's agent and sampler parse, and text files. The first byte picks the parser. */
#include <assert.h>
#include <sys/mman.h>

#include "common/hang/diagnosis.h"
#include "common/hang/frame.h"
#include "common/hang/sample_set.h"
#include "common/os/cgroup.h"
#include "common/os/file.h"
#include "common/os/procfs.h"

/* NOLINTBEGIN(bugprone-suspicious-include): they are in no library */
#include "plugin/agent/collectives.c"
#include "plugin/agent/sd_notify.c"
#include "plugin/agent/tail.c"
#include "plugin/sampler/child.c"
#include "plugin/sampler/memory.c"
#include "plugin/sampler/py_spy.c"
#include "plugin/sampler/tcp_stats.c"
/* NOLINTEND(bugprone-suspicious-include) */

bool uplink_send(struct agent *agent, json_t *message)
{
    abort();
}

void ranks_mark_changed(struct rank *rank)
{
    abort();
}

static void assert_sanitized(const char *text)
{
    json_t *utf8 = json_string(text);

    assert(utf8 && !strpbrk(text, "\033\r\a\b"));
    json_decref(utf8);
}

static void fuzz_procfs(char *text, size_t size)
{
    struct process process;
    struct mapping mapping;
    pid_t pids[4];
    struct cgroup cgroup;

    if (procfs_stat(text, &process))
        assert(process.state && strstr(text, process.name));
    if (procfs_mapping(text, &mapping) && is_segment(&mapping))
        assert(mapping.size > 0 && mapping.name < text + size);
    if (cgroup_parse(text, "memory", &cgroup))
        assert(strstr(text, cgroup.name) && !strchr(cgroup.name, '\n'));
    for (size_t i = procfs_children(text, pids, 4); i-- > 0;)
        assert(pids[i] > 0); /* they get signals, and 0 or less would mean a whole group */
    procfs_syscall(text, &(struct system_call){0});
    procfs_schedstat(text, &(int64_t){0}, &(uint64_t){0});
    procfs_count(text, "rchar:");
}

static void fuzz_sd_notify(char *text, size_t size)
{
    struct notification notification = parse_notification(text);

    assert(notification.extension >= -1 && notification.extension <= DURATION_MAX);
    assert_sanitized(notification.status);
}

static void fuzz_py_spy(char *text, size_t size)
{
    json_t *dump = json_loadb(text, size, DUMP_FLAGS, NULL);
    json_t *stack = json_array();
    json_t *frame;
    size_t i;

    py_spy_hash(dump, 7);
    if (py_spy_add_frames(dump, 7, 7, stack, &i) > 0)
        assert(i < json_array_size(stack));
    json_array_foreach(stack, i, frame)
        assert_sanitized(json_string_value(frame));
    json_decref(stack);
    json_decref(dump);
}

/* The sampler's reply, all the way to a verdict. */
static void fuzz_sample_set(char *text, size_t size)
{
    json_t *reply = json_loadb(text, size, 0, NULL);
    json_t *set = sample_set_create();

    sample_set_merge(set, reply);
    sample_set_merge(set, reply);

    struct diagnosis diagnosis = diagnosis_make(set, size % 8);
    struct evidence hang = {.samples = set,
                            .ranks = &(struct rankset){0},
                            .nodes = "n1",
                            .duration = sample_set_stall(set)};
    struct verdict *verdict = diagnosis_verdict(&diagnosis, &hang, 0);

    assert(verdict);
    assert_sanitized(text_string(&verdict->headline));
    rankset_clear(&diagnosis.culprit);
    verdict_destroy(verdict);
    json_decref(set);
    json_decref(reply);
}

/* A rank's stderr on the board, after any number of bytes. The text is repeated to fill it. */
static void fuzz_board(char *text, size_t size)
{
    static struct slot slot = {.relayed = true};
    uint64_t total = 0;

    memcpy(&total, text, MIN(size, sizeof(total)));
    slot.tail_bytes = total;
    for (size_t i = 0; i < TAIL_SIZE; i++)
        slot.tail[i] = text[i % (size + 1)];

    char *tail = tail_read(&(struct rank){.slot = &slot});

    assert(tail && strlen(tail) <= TAIL_SIZE + 1);
    assert_sanitized(tail);
    free(tail);
}

static void fuzz_collective(char *text, size_t size)
{
    struct rank ranks[] = {{.number = 0}, {.number = 7}};
    struct agent agent = {.ranks = ranks, .rank_count = 2};
    struct collective_packet request = {0};
    uint32_t local = 0;

    memcpy(&request, text, MIN(size, sizeof(request)));
    if (!check_request(&agent, &request, (ssize_t)MAX(size, sizeof(request)), &local))
        assert(ranks[local].number == request.rank && request.last.number + 1 > 0);
}

static void fuzz_connections(char *text, size_t size)
{
    counter_count = 0;
    add_counters((struct nlmsghdr *)text, (ssize_t)size);
    assert(counter_count <= size / sizeof(struct rtattr));
}

static void fuzz_symbol(char *text, size_t size)
{
    char name[32];

    frame_kind(text, text);
    frame_name(name, sizeof(name), text, size % 2 ? text : NULL);
    assert_sanitized(name);
}

static void fuzz_text_file(char *text, size_t size)
{
    int fd = memfd_create("text", 0);
    char path[32];

    file_write_all(fd, text, size);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    char *read = file_read_text(path, 1024, NULL);

    assert(!read || !strchr(read, '\r'));
    free(read);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(char *, size_t) = {
        fuzz_procfs,     fuzz_sd_notify,   fuzz_py_spy, fuzz_sample_set, fuzz_board,
        fuzz_collective, fuzz_connections, fuzz_symbol, fuzz_text_file};
    size_t choice = size > 0 ? (size_t)(data[0] - '0') : SIZE_MAX;

    if (choice >= sizeof(parsers) / sizeof(*parsers))
        return -1;

    char *text = calloc(size, 1);

    memcpy(text, data + 1, size - 1);
    parsers[choice](text, size - 1);
    free(text);
    return 0;
}
