/* SPDX-License-Identifier: MIT */
#include "common/wire/ports.h"

#include <stdbool.h>

#define PROBES_MAX 32
#define MASTER_FIRST 20000
#define MASTER_COUNT 12007

/* enroot's PyTorch hook and JAX derive a port from the job's id too, and fail if it is taken. */
static bool is_used_by_frameworks(unsigned port, uint32_t job)
{
    return port == 61000 + job % 4536 || port == 61440 + job % 4096;
}

uint16_t ports_controller(struct port_range range, uint32_t job, unsigned probe)
{
    unsigned count = range.high - range.low + 1U;

    for (unsigned offset = 0; offset < PROBES_MAX && offset < count; offset++) {
        unsigned port = range.low + (unsigned)(((uint64_t)job + offset) % count);

        if (!is_used_by_frameworks(port, job) && probe-- == 0)
            return (uint16_t)port;
    }
    return 0;
}

uint16_t ports_master(const struct identity *identity, uint32_t step)
{
    uint64_t mix = UINT64_C(109) * identity->job + UINT64_C(6007) * identity->restarts + step;
    uint64_t cluster = 0; /* several may share a host */

    for (const char *c = identity->cluster; *c; c++)
        cluster = (cluster * 131 + (unsigned char)*c) % MASTER_COUNT;

    return (uint16_t)(MASTER_FIRST + (cluster + mix) % MASTER_COUNT);
}
