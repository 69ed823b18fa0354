/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/stage.h"

#include <sys/mman.h>
#include <unistd.h>

int stage_resize(struct stage *stage, size_t size)
{
    if (size > stage->capacity) {
        stage_clear(stage);

        void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (data == MAP_FAILED)
            return -1;
        madvise(data, size, MADV_HUGEPAGE);
        /* After a fork, such as a data loader's, the next save would fault on every page. */
        madvise(data, size, MADV_DONTFORK);
        stage->data = data;
        stage->capacity = size;
    }
    stage->size = size;
    return 0;
}

void stage_warm(struct stage *stage)
{
    size_t page = (size_t)getpagesize();

    for (size_t at = 0; at < stage->size; at += page)
        stage->data[at] = 0;
}

void stage_clear(struct stage *stage)
{
    if (stage->data)
        munmap(stage->data, stage->capacity);
    *stage = (struct stage){0};
}
