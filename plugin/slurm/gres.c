/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/gres.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/pool/offers.h"

int64_t gres_count_gpus(const char *list)
{
    int64_t total = 0;

    for (const char *c = list ? list : ""; *c && *c != '\n'; c += *c == ',') {
        bool is_gpu = strncmp(c, "gpu:", 4) == 0 || strncmp(c, "gpu(", 4) == 0;
        int64_t count = 0;

        while (*c && *c != '\n' && *c != ',') {
            if (*c == ':' || strncmp(c, "(CNT:", 5) == 0)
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
        char *numbers = strncmp(item, "gpu:", 4) == 0 && strncmp(item + head, "(IDX:", 5) == 0
                            ? strndup(item + head + 5, length - head - 5)
                            : NULL;

        if (numbers && rankset_parse(&some, numbers, NULL) == 0)
            rankset_add_set(devices, &some);
        free(numbers);
        item += length + (item[length] == ')');
    }
    rankset_clear(&some);
}
