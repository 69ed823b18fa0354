/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes a record in the order that a controller does, and prints what has been committed. With the
 * argument "prune" it prunes all records instead. */
#include <stdio.h>
#include <string.h>

#include "common/record/prune.h"

#define HEAD "{\"version\":1,\"cluster\":\"c\",\"epoch\":1,\"sealed\":%s}"
#define MESH "{\"version\":1,\"stage\":%d}"

static int commit_stage(const struct record *record, int stage)
{
    char text[64];

    snprintf(text, sizeof(text), MESH "\n", stage);
    if (record_append(record, text, NULL) < 0 || record_commit(record, "mesh-0", text, NULL) < 0)
        return -1;
    printf("%d\n", stage);
    return record_store(record, "mesh-0", text, NULL);
}

static int commit_head(const struct record *record, const char *sealed)
{
    char text[96];

    snprintf(text, sizeof(text), HEAD, sealed);
    return record_commit(record, "job", text, NULL);
}

int main(int argc, char **argv)
{
    struct record record;
    struct path state;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (state_directory(&state, "", "c", true, NULL) < 0)
        return 1;
    if (argc > 1 && strcmp(argv[1], "prune") == 0) {
        prune_records(&state, INT64_MAX);
        return 0;
    }
    return record_create(&record, &state, &(struct identity){.job = 7}, 0, NULL) < 0 ||
           commit_head(&record, "false") < 0 || commit_stage(&record, 1) < 0 ||
           commit_stage(&record, 2) < 0 || commit_head(&record, "true") < 0;
}
