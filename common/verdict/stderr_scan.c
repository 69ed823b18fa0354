/* SPDX-License-Identifier: MIT */

/* Reads the tail line by line. The last recognized message wins, unless it is weaker than an
 * earlier one. A message that is followed by much other output is forgotten: the rank survived it.
 */
#include "common/verdict/stderr_scan.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/verdict/patterns.h"

/* How many lines of other output may follow a definite message, and a log line. */
#define LINES_AFTER_DEFINITE 40
#define LINES_AFTER_LOG 2

struct line {
    const char *start;
    const char *end;
};

struct reader {
    struct stderr_scan *scan;
    unsigned lines_since; /* of other output, since the recognized message */
    bool in_traceback;
    bool after_indented;
    enum meaning link;  /* how the next exception relates to the last, or MEANS_NOTHING */
    struct line thrown; /* the type of a C++ exception whose what() is awaited */
};

static size_t length_of(struct line line)
{
    return (size_t)(line.end - line.start);
}

static bool line_starts_with(struct line line, const char *text)
{
    return length_of(line) >= strlen(text) && memcmp(line.start, text, strlen(text)) == 0;
}

static bool line_ends_with(struct line line, const char *text)
{
    return length_of(line) >= strlen(text) &&
           memcmp(line.end - strlen(text), text, strlen(text)) == 0;
}

static bool line_contains(struct line line, const char *text)
{
    return memmem(line.start, length_of(line), text, strlen(text)) != NULL;
}

static struct line trim(struct line line)
{
    while (line.start < line.end && *line.start == ' ')
        line.start++;
    while (line.start < line.end && isspace((unsigned char)line.end[-1]))
        line.end--;
    return line;
}

/* Drops labels such as "[rank5]: ", which PyTorch puts before each line. */
static struct line strip_labels(struct line line)
{
    while (line_starts_with(line, "[")) {
        struct line rest = {line.start + 1, line.end};

        while (rest.start < rest.end && isalnum((unsigned char)*rest.start))
            rest.start++;
        if (!line_starts_with(rest, "]:"))
            break;
        line.start = rest.start + (line_starts_with(rest, "]: ") ? 3 : 2);
    }
    return line;
}

/* Whether it is "pkg.SomeError: text". Right after a traceback, any name will do. */
static bool is_python_exception(const struct reader *reader, struct line line)
{
    struct line name = {line.start, line.start};

    for (; name.end < line.end && *name.end != ':'; name.end++) {
        if (*name.end == '.')
            name.start = name.end + 1;
        else if (!isalnum((unsigned char)*name.end) && !strchr("_<>", *name.end))
            return false;
    }
    if (length_of(name) == 0 || isdigit((unsigned char)*name.start))
        return false;
    if (reader->in_traceback && reader->after_indented)
        return true;
    return isupper((unsigned char)*name.start) && length_of(name) > strlen("Error") &&
           (line_ends_with(name, "Error") || line_ends_with(name, "Exception"));
}

/* PyTorch's "[W514 18:33:36 ...]", and NCCL's and UCX's "WARN". */
static bool is_warning(struct line line)
{
    return line_starts_with(line, "[W") || line_contains(line, "WARN");
}

static void scan_error(struct reader *reader, struct line line, bool definite, bool may_be_victim)
{
    struct stderr_scan *scan = reader->scan;

    if (scan->kind == STDERR_ABORT || (scan->definite && !definite))
        return;
    *scan = (struct stderr_scan){
        .kind = STDERR_ERROR,
        .definite = definite,
        .may_be_victim = may_be_victim || scan->may_be_victim || scan->kind == STDERR_VICTIM,
    };
    sanitize_bytes(scan->error, sizeof scan->error, line.start, length_of(line));
    reader->lines_since = 0;
}

static void scan_victim(struct reader *reader, const struct pattern *pattern, bool definite)
{
    *reader->scan = (struct stderr_scan){
        .kind = STDERR_VICTIM,
        .definite = definite || (reader->scan->definite && reader->scan->kind != STDERR_ERROR),
        .label = pattern->label,
    };
    reader->lines_since = 0;
}

static void scan_lost_peer(struct reader *reader, struct line line, const struct pattern *pattern)
{
    struct stderr_scan *scan = reader->scan;
    bool definite = pattern->meaning == MEANS_VICTIM && !is_warning(line);

    /* A culprit's side threads lose their peers too, while it is on its way out. But the lines
     * after an error that may be a victim's, such as MPI's error stack, are its explanation. */
    if (scan->definite && scan->kind != STDERR_VICTIM && !scan->may_be_victim &&
        (!definite || scan->kind == STDERR_ABORT))
        return;
    if (scan->definite && is_warning(line))
        return;
    scan_victim(reader, pattern, definite);
}

static bool is_lost_peer(const struct pattern *pattern)
{
    return pattern && (pattern->meaning == MEANS_VICTIM || pattern->meaning == MEANS_SOCKET_ERROR);
}

static void scan_exception(struct reader *reader, struct line line, const struct pattern *pattern)
{
    struct stderr_scan *scan = reader->scan;
    enum meaning link = reader->link;

    reader->link = MEANS_NOTHING;
    reader->in_traceback = false;
    if (link == MEANS_IGNORED || (link == MEANS_WRAPPED && scan->kind == STDERR_VICTIM))
        return;
    if (!is_lost_peer(pattern))
        scan_error(reader, line, true, pattern && pattern->meaning == MEANS_MAYBE_VICTIM);
    else if (link == MEANS_HANDLING && scan->kind == STDERR_ERROR)
        scan->may_be_victim = true; /* most often a barrier in `finally`, after the real error */
    else
        scan_victim(reader, pattern, true);
}

/* Joins "  what():  text" to the type on the line before. */
static void scan_what(struct reader *reader, struct line what, const struct pattern *pattern)
{
    char joined[2 * ERROR_LINE_SIZE];

    what = trim((struct line){what.start + strlen("what():"), what.end});
    if (length_of(reader->thrown) > 0) {
        snprintf(joined, sizeof joined, "%.*s: %.*s", (int)length_of(reader->thrown),
                 reader->thrown.start, (int)length_of(what), what.start);
        what = (struct line){joined, joined + strlen(joined)};
    }
    scan_exception(reader, what, pattern);
}

static void scan_throw(struct reader *reader, struct line type)
{
    if (line_ends_with(type, "'"))
        type.end--;
    reader->thrown = type;
    /* A victim's library often throws again while the program unwinds. */
    if (reader->scan->kind != STDERR_VICTIM || !reader->scan->definite)
        scan_error(reader, type, true, false);
}

static void scan_code(struct stderr_scan *scan, const char *digits)
{
    if (scan->kind == STDERR_ABORT && isdigit((unsigned char)digits[*digits == '-'])) {
        scan->code = (int)strtol(digits, NULL, 10);
        scan->has_code = true;
    }
}

static void scan_abort(struct reader *reader, struct line line, const struct pattern *pattern,
                       const char *after)
{
    struct stderr_scan *scan = reader->scan;
    const char *comma = memchr(after, ',', (size_t)(line.end - after));
    bool called = strcmp(pattern->label, ABORT_CALLED) == 0;

    /* MPI reports a lost peer as a vague error class, and explains it in the lines that follow. */
    scan->may_be_victim |= scan->kind == STDERR_VICTIM || line_contains(line, "Other MPI error") ||
                           line_contains(line, "Unknown error class") ||
                           line_starts_with(line, "***");
    scan->kind = STDERR_ABORT;
    scan->definite = true;
    scan->label = pattern->label;
    reader->lines_since = 0;
    if (!called)
        sanitize_bytes(scan->error, sizeof scan->error, line.start, length_of(line));
    if (line_starts_with(line, "Abort("))
        scan_code(scan, line.start + strlen("Abort("));
    else if (called && comma && comma + 1 < line.end)
        scan_code(scan, comma + 2);
}

static void scan_other(struct reader *reader)
{
    struct stderr_scan *scan = reader->scan;

    if (++reader->lines_since > (scan->definite ? LINES_AFTER_DEFINITE : LINES_AFTER_LOG))
        *scan = (struct stderr_scan){.may_be_victim =
                                         scan->may_be_victim || scan->kind == STDERR_VICTIM};
}

static void scan_pattern(struct reader *reader, struct line line, const struct pattern *pattern,
                         const char *after)
{
    switch (pattern->meaning) {
    case MEANS_NOTHING:
        break;
    case MEANS_VICTIM:
    case MEANS_SOCKET_ERROR:
        scan_lost_peer(reader, line, pattern);
        break;
    case MEANS_ABORT:
        scan_abort(reader, line, pattern, after);
        break;
    case MEANS_ABORT_CODE:
        scan_code(reader->scan, after);
        break;
    case MEANS_FATAL:
        scan_error(reader, line, true, false);
        break;
    case MEANS_CPP_EXCEPTION:
        scan_throw(reader, (struct line){after, line.end});
        break;
    case MEANS_TRACEBACK:
        reader->in_traceback = true;
        break;
    case MEANS_WRAPPED:
    case MEANS_HANDLING:
    case MEANS_IGNORED:
        reader->link = pattern->meaning;
        break;
    case MEANS_MAYBE_VICTIM:
    case MEANS_LOGGED_ERROR:
        scan_other(reader);
        if (pattern_has_logged_error(line.start, length_of(line)) && !is_warning(line))
            scan_error(reader, line, false, pattern->meaning == MEANS_MAYBE_VICTIM);
        break;
    }
}

/* Indented lines quote source code and list frames, so the phrases in them mean nothing. */
static void read_indented(struct reader *reader, struct line line)
{
    const char *after = NULL;

    if (line_starts_with(line, "what():"))
        scan_what(reader, line, pattern_find(line.start, length_of(line), &after));
    else if (line_starts_with(line, "Errorcode: "))
        scan_code(reader->scan, line.start + strlen("Errorcode: "));
    else if (line_starts_with(line, "File \"") && !reader->in_traceback)
        reader->in_traceback = line_contains(line, ", in "); /* the tail began inside a traceback */
}

static void read_unindented(struct reader *reader, struct line line)
{
    const char *after = NULL;
    const struct pattern *pattern = pattern_find(line.start, length_of(line), &after);
    bool decided =
        pattern && (pattern->meaning == MEANS_NOTHING || pattern->meaning == MEANS_ABORT);

    if (!decided && is_python_exception(reader, line))
        scan_exception(reader, line, pattern);
    else if (pattern)
        scan_pattern(reader, line, pattern, after);
    else
        scan_other(reader);
}

static void read_line(struct reader *reader, struct line whole)
{
    struct line line = trim(whole);
    bool indented = line.start > whole.start || line_starts_with(line, "what():");

    if (length_of(line) == 0 || line_starts_with(line, "frame #"))
        return;
    if (indented)
        read_indented(reader, line);
    else
        read_unindented(reader, line);
    reader->after_indented = indented;
}

const char *stderr_scan_clip(const char *tail)
{
    size_t length = tail ? strlen(tail) : 0;

    if (length == 0)
        return "";
    return length > TAIL_LIMIT ? tail + length - TAIL_LIMIT : tail;
}

void stderr_scan(const char *tail, struct stderr_scan *scan)
{
    struct reader reader = {.scan = scan};

    *scan = (struct stderr_scan){0};
    for (const char *start = stderr_scan_clip(tail); *start;) {
        const char *end = strchrnul(start, '\n');

        read_line(&reader, strip_labels((struct line){start, end}));
        start = *end ? end + 1 : end;
    }
}
