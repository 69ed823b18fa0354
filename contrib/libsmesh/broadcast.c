/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/broadcast.h"

#include <string.h>

#include "contrib/libsmesh/smesh.h"

static int minimum(int64_t *value, struct error *error)
{
    return smesh_minimum(value) < 0 ? error_set(error, "%s", smesh_error()) : 0;
}

int broadcast_value(int from, int64_t *value, struct error *error)
{
    if (smesh_rank() != from)
        *value = INT64_MAX;
    return minimum(value, error);
}

int broadcast_boundary(struct boundary *boundary, struct error *error)
{
    int64_t size = boundary->size;

    if (broadcast_value(0, &boundary->epoch, error) < 0 ||
        broadcast_value(0, &boundary->number, error) < 0 || broadcast_value(0, &size, error) < 0)
        return -1;
    boundary->size = (uint32_t)size;
    return 0;
}

/* Eight bytes per collective is slow, but happens only on failure. In return, every rank can report
 * the real cause. */
static int broadcast_message(int from, struct error *message, struct error *error)
{
    for (size_t at = 0; at < sizeof(message->text); at += sizeof(int64_t)) {
        int64_t piece;

        memcpy(&piece, message->text + at, sizeof(piece));
        if (broadcast_value(from, &piece, error) < 0)
            return -1;
        memcpy(message->text + at, &piece, sizeof(piece));
        if (memchr(&piece, '\0', sizeof(piece)))
            break;
    }
    message->text[sizeof(message->text) - 1] = '\0';
    return 0;
}

int broadcast_result(int result, struct error *error)
{
    int64_t number = errno;
    int64_t first = result < 0 ? smesh_rank() : INT64_MAX;
    struct error message = {0};

    if (smesh_size() == 1)
        return result;
    if (result < 0)
        error_set(&message, "%s", error->text);
    if (minimum(&first, error) < 0)
        return -1;
    if (first == INT64_MAX)
        return 0;
    if (broadcast_value((int)first, &number, error) < 0 ||
        broadcast_message((int)first, &message, error) < 0)
        return -1;
    errno = (int)number;
    return error_set(error, "rank %d: %s", (int)first, message.text);
}
