/* SPDX-License-Identifier: MIT */
#include "common/restart/suspect_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/path.h"
#include "common/text/sanitize.h"

#define FILE_MAX (SUSPECT_ENTRIES_MAX * sizeof(struct suspect_entry) * 2)
#define LOCK_TIMEOUT (2 * SECOND)
#define LOCK_RETRY (5 * MILLISECOND)
#define SHOWN 256

int suspect_file_load(struct suspect_list *suspects, const char *directory, struct error *error)
{
    struct path path = path_format("%s/suspects", directory);
    char *text = file_read_text(path.text, FILE_MAX, error);

    if (!text)
        return errno == ENOENT ? 0 : -1;

    int result = suspect_list_parse(suspects, text, error);

    free(text);
    if (result < 0)
        return error_prefix(error, "cannot read %s, which `smesh suspects --clear` removes",
                            SANITIZED(path.text, SHOWN));
    return 0;
}

/* Takes the writers' lock, or goes on without it: its owner may be on a frozen node, and some file
 * systems have no locks. At worst one entry is lost. */
static int lock(const char *directory)
{
    struct path path = path_format("%s/suspects.lock", directory);
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int64_t deadline = clock_steady() + LOCK_TIMEOUT;

    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
           clock_steady() < deadline)
        usleep(LOCK_RETRY);
    return fd;
}

static int store(const struct suspect_list *suspects, const char *directory, struct error *error)
{
    struct path path = path_format("%s/suspects", directory);
    struct text text = {0};

    suspect_list_format(suspects, &text);

    int result = text.failed ? error_set(error, "out of memory")
                             : file_replace(path.text, text.data, text.length, false, error);

    text_clear(&text);
    return result;
}

int suspect_file_add(const char *directory, const struct suspect_entry *evidence,
                     struct error *error)
{
    struct suspect_list suspects = {0};
    int lock_fd = lock(directory);
    int result = suspect_file_load(&suspects, directory, error);

    if (result == 0) {
        suspect_list_fade(&suspects, evidence->time);
        result = suspect_list_add(&suspects, evidence) < 0 ? error_set(error, "out of memory")
                                                           : store(&suspects, directory, error);
    }
    suspect_list_clear(&suspects);
    file_close(lock_fd);
    return result;
}

int suspect_file_forget(const char *directory, struct error *error)
{
    struct path path = path_format("%s/suspects", directory);

    if (unlink(path.text) < 0 && errno != ENOENT)
        return error_errno(error, "cannot remove %s", SANITIZED(path.text, SHOWN));
    return 0;
}

void suspect_file_hosts(const char *directory, int64_t now, size_t size, struct text *out)
{
    struct suspect_list suspects = {0};
    const char *previous = "";

    suspect_file_load(&suspects, directory, NULL);
    for (size_t i = 0; i < suspects.count; i++) {
        const char *node = suspects.evidence[i].node;

        if (strcmp(node, previous) != 0 && out->length + strlen(",") + strlen(node) < size &&
            suspect_list_score(&suspects, node, now) >= SUSPECT_THRESHOLD)
            text_add_item(out, ",", "%s", node);
        previous = node;
    }
    suspect_list_clear(&suspects);
}
