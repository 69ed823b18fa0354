/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/local_rank.h"

#include <ctype.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/os/clock.h"
#include "plugin/spank/environment.h"

/* Slurm lets a node's tasks go together, so only one that failed to start is waited for so long. */
#define NEIGHBOUR_TIMEOUT (2 * SECOND)

/* For each local task, a hash of the GPUs that it sees, or 0 until it has said. The tasks share it.
 */
static _Atomic uint64_t *gpu_sets;

void local_rank_prepare(uint32_t count)
{
    void *memory = mmap(NULL, count * sizeof(*gpu_sets), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    gpu_sets = memory == MAP_FAILED ? NULL : memory;
}

/* A runtime stops at the first entry that names no device, such as "-1" or "NoDevFiles". */
static uint32_t count_devices(char *list)
{
    uint32_t count = 0;

    for (const char *name; (name = strsep(&list, ",")); count++) {
        if (!isdigit((unsigned char)*name) && strncmp(name, "GPU-", 4) != 0 &&
            strncmp(name, "MIG-", 4) != 0)
            break;
    }
    return count;
}

/* Under a device cgroup every task's list counts from 0, and only SLURM_STEP_GPUS differs. */
static uint32_t read_gpus(spank_t spank, uint64_t *hash)
{
    static const char *const lists[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "ZE_AFFINITY_MASK"};
    char *numbers = environment_copy(spank, "SLURM_STEP_GPUS");
    uint32_t count = 0;

    *hash = numbers ? XXH64(numbers, strlen(numbers), 0) : 0;
    for (size_t i = 0; count == 0 && i < sizeof(lists) / sizeof(*lists); i++) {
        char *list = environment_copy(spank, lists[i]);

        if (list)
            *hash = XXH64(list, strlen(list), *hash);
        count = count_devices(list);
        free(list);
    }
    *hash |= 1;
    free(numbers);
    return count;
}

static uint32_t count_earlier_sharers(uint32_t local)
{
    int64_t deadline = clock_steady() + NEIGHBOUR_TIMEOUT;
    uint32_t count = 0;

    for (uint32_t i = 0; i < local; i++) {
        while (!gpu_sets[i] && clock_steady() < deadline)
            poll(NULL, 0, 1);
        count += !gpu_sets[i] || gpu_sets[i] == gpu_sets[local];
    }
    return count;
}

uint32_t local_rank_choose(spank_t spank, uint32_t local)
{
    uint64_t hash;
    uint32_t count = read_gpus(spank, &hash);

    if (gpu_sets)
        gpu_sets[local] = hash;
    if (count == 0)
        return local;
    return (gpu_sets && count > 1 ? count_earlier_sharers(local) : local) % count;
}
