/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/agree.h"

#include <errno.h>
#include <string.h>

#include "contrib/libsmesh/smesh.h"

static int minimum(int64_t *value, struct error *error)
{
    return smesh_minimum(value) < 0 ? error_set(error, "%s", smesh_error()) : 0;
}

int agree_on_value(int from, int64_t *value, struct error *error)
{
    if (smesh_rank() != from)
        *value = INT64_MAX;
    return minimum(value, error);
}

/* Eight bytes per collective is slow, but happens only on failure. In return, every rank can report
 * the real cause. */
static int share_sentence(int from, struct error *sentence, struct error *error)
{
    for (size_t at = 0; at < sizeof(sentence->text); at += sizeof(int64_t)) {
        int64_t piece;

        memcpy(&piece, sentence->text + at, sizeof(piece));
        if (agree_on_value(from, &piece, error) < 0)
            return -1;
        memcpy(sentence->text + at, &piece, sizeof(piece));
        if (memchr(&piece, '\0', sizeof(piece)))
            break;
    }
    sentence->text[sizeof(sentence->text) - 1] = '\0';
    return 0;
}

int agree_on_result(int result, struct error *error)
{
    int64_t number = errno;
    int64_t first = result < 0 ? smesh_rank() : INT64_MAX;
    struct error sentence = {0};

    if (smesh_size() == 1)
        return result;
    if (result < 0)
        error_set(&sentence, "%s", error->text);
    if (minimum(&first, error) < 0)
        return -1;
    if (first == INT64_MAX)
        return 0;
    if (agree_on_value((int)first, &number, error) < 0 ||
        share_sentence((int)first, &sentence, error) < 0)
        return -1;
    errno = (int)number;
    return error_set(error, "rank %d: %s", (int)first, sentence.text);
}
