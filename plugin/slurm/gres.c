/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/gres.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/offers.h"
#include "common/text/prefix.h"

int64_t gres_count_gpus(const char *list)
{
    int64_t total = 0;

    for (const char *c = list ? list : ""; *c && *c != '\n'; c += *c == ',') {
        bool is_gpu = starts_with(c, "gpu:") || starts_with(c, "gpu(");
        int64_t count = 0;

        while (*c && *c != '\n' && *c != ',') {
            if (*c == ':' || starts_with(c, "(CNT:"))
                count = strtol(strchr(c, ':') + 1, NULL, 10);
            c += *c == '(' ? strcspn(c, ")") : 1;
        }
        total += is_gpu ? MIN(MAX(count, 0), GPUS_MAX) : 0;
    }
    return MIN(total, GPUS_MAX);
}

void gres_add_devices(struct rankset *devices, const char *list)
{
    struct rankset some = {0};

    for (const char *item = list ? list : ""; *item; item += *item == ',') {
        size_t head = strcspn(item, "(,");
        size_t length = item[head] == '(' ? strcspn(item, ")") : head;
        char *numbers = starts_with(item, "gpu:") && starts_with(item + head, "(IDX:")
                            ? strndup(item + head + 5, length - head - 5)
                            : NULL;

        if (numbers && rankset_parse(&some, numbers, NULL) == 0)
            rankset_add_set(devices, &some);
        free(numbers);
        item += length + (item[length] == ')');
    }
    rankset_clear(&some);
}

int64_t gres_memory_amount(uint64_t mebibytes)
{
    return (int64_t)MIN(mebibytes, AMOUNT_MAX / AMOUNT_ONE) * AMOUNT_ONE;
}
