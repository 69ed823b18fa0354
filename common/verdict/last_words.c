/* SPDX-License-Identifier: MIT */

/* Reads a tail line by line. The last line that means something wins, unless it is weaker than what
 * was said before it; and words that much other output follows were not the last. */
#include "common/verdict/last_words.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/verdict/patterns.h"

/* How many lines of other output may follow firm words, and others. */
#define FIRM_TIMEOUT 40
#define LOG_TIMEOUT 2

struct line {
    const char *start;
    const char *end;
};

struct reader {
    struct last_words *words;
    unsigned lines_since; /* of other output, after the words */
    bool in_traceback;
    bool after_indented;
    enum meaning link;  /* how the next exception bears on the last, or MEANS_NOTHING */
    struct line thrown; /* the type of a C++ exception whose what() is awaited */
};

static size_t length_of(struct line line)
{
    return (size_t)(line.end - line.start);
}

static bool starts_with(struct line line, const char *text)
{
    return length_of(line) >= strlen(text) && memcmp(line.start, text, strlen(text)) == 0;
}

static bool ends_with(struct line line, const char *text)
{
    return length_of(line) >= strlen(text) &&
           memcmp(line.end - strlen(text), text, strlen(text)) == 0;
}

static bool holds(struct line line, const char *text)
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
static struct line unlabel(struct line line)
{
    while (starts_with(line, "[")) {
        struct line rest = {line.start + 1, line.end};

        while (rest.start < rest.end && isalnum((unsigned char)*rest.start))
            rest.start++;
        if (!starts_with(rest, "]:"))
            break;
        line.start = rest.start + (starts_with(rest, "]: ") ? 3 : 2);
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
           (ends_with(name, "Error") || ends_with(name, "Exception"));
}

/* PyTorch's "[W514 18:33:36 ...]", and NCCL's and UCX's "WARN". */
static bool is_warning(struct line line)
{
    return starts_with(line, "[W") || holds(line, "WARN");
}

static void hear_error(struct reader *reader, struct line line, bool firm, bool doubtful)
{
    struct last_words *words = reader->words;

    if (words->kind == WORDS_ABORT || (words->firm && !firm))
        return;
    *words = (struct last_words){
        .kind = WORDS_ERROR,
        .firm = firm,
        .doubtful = doubtful || words->doubtful || words->kind == WORDS_VICTIM,
    };
    sanitize_bytes(words->error, sizeof words->error, line.start, length_of(line));
    reader->lines_since = 0;
}

static void hear_victim(struct reader *reader, const struct pattern *pattern, bool firm)
{
    *reader->words = (struct last_words){
        .kind = WORDS_VICTIM,
        .firm = firm || (reader->words->firm && reader->words->kind != WORDS_ERROR),
        .label = pattern->label,
    };
    reader->lines_since = 0;
}

static void hear_lost_peer(struct reader *reader, struct line line, const struct pattern *pattern)
{
    struct last_words *words = reader->words;
    bool firm = pattern->meaning == MEANS_VICTIM && !is_warning(line);

    /* A culprit's side threads lose their peers too, while it is on its way out. But the lines
     * after an error that is in doubt, such as MPI's error stack, are its explanation. */
    if (words->firm && words->kind != WORDS_VICTIM && !words->doubtful &&
        (!firm || words->kind == WORDS_ABORT))
        return;
    if (words->firm && is_warning(line))
        return;
    hear_victim(reader, pattern, firm);
}

static bool is_lost_peer(const struct pattern *pattern)
{
    return pattern && (pattern->meaning == MEANS_VICTIM || pattern->meaning == MEANS_SYMPTOM);
}

static void hear_exception(struct reader *reader, struct line line, const struct pattern *pattern)
{
    struct last_words *words = reader->words;
    enum meaning link = reader->link;

    reader->link = MEANS_NOTHING;
    reader->in_traceback = false;
    if (link == MEANS_ASIDE || (link == MEANS_WRAPPED && words->kind == WORDS_VICTIM))
        return;
    if (!is_lost_peer(pattern))
        hear_error(reader, line, true, pattern && pattern->meaning == MEANS_DOUBT);
    else if (link == MEANS_HANDLING && words->kind == WORDS_ERROR)
        words->doubtful = true; /* most often a barrier in `finally`, after the real error */
    else
        hear_victim(reader, pattern, true);
}

/* Joins "  what():  text" to the type on the line before. */
static void hear_what(struct reader *reader, struct line what, const struct pattern *pattern)
{
    char joined[2 * ERROR_LINE_SIZE];

    what = trim((struct line){what.start + strlen("what():"), what.end});
    if (length_of(reader->thrown) > 0) {
        snprintf(joined, sizeof joined, "%.*s: %.*s", (int)length_of(reader->thrown),
                 reader->thrown.start, (int)length_of(what), what.start);
        what = (struct line){joined, joined + strlen(joined)};
    }
    hear_exception(reader, what, pattern);
}

static void hear_throw(struct reader *reader, struct line type)
{
    if (ends_with(type, "'"))
        type.end--;
    reader->thrown = type;
    /* A victim's library often throws again while the program unwinds. */
    if (reader->words->kind != WORDS_VICTIM || !reader->words->firm)
        hear_error(reader, type, true, false);
}

static void hear_code(struct last_words *words, const char *digits)
{
    if (words->kind == WORDS_ABORT && isdigit((unsigned char)digits[*digits == '-'])) {
        words->code = (int)strtol(digits, NULL, 10);
        words->has_code = true;
    }
}

static void hear_abort(struct reader *reader, struct line line, const struct pattern *pattern,
                       const char *after)
{
    struct last_words *words = reader->words;
    const char *comma = memchr(after, ',', (size_t)(line.end - after));
    bool called = strcmp(pattern->label, ABORT_CALLED) == 0;

    /* MPI calls the loss of a peer by a vague class, and explains it in the lines that follow. */
    words->doubtful |= words->kind == WORDS_VICTIM || holds(line, "Other MPI error") ||
                       holds(line, "Unknown error class") || starts_with(line, "***");
    words->kind = WORDS_ABORT;
    words->firm = true;
    words->label = pattern->label;
    reader->lines_since = 0;
    if (!called)
        sanitize_bytes(words->error, sizeof words->error, line.start, length_of(line));
    if (starts_with(line, "Abort("))
        hear_code(words, line.start + strlen("Abort("));
    else if (called && comma && comma + 1 < line.end)
        hear_code(words, comma + 2);
}

static void hear_other(struct reader *reader)
{
    struct last_words *words = reader->words;

    if (++reader->lines_since > (words->firm ? FIRM_TIMEOUT : LOG_TIMEOUT))
        *words = (struct last_words){.doubtful = words->doubtful || words->kind == WORDS_VICTIM};
}

static void hear_pattern(struct reader *reader, struct line line, const struct pattern *pattern,
                         const char *after)
{
    switch (pattern->meaning) {
    case MEANS_NOTHING:
        break;
    case MEANS_VICTIM:
    case MEANS_SYMPTOM:
        hear_lost_peer(reader, line, pattern);
        break;
    case MEANS_ABORT:
        hear_abort(reader, line, pattern, after);
        break;
    case MEANS_ABORT_CODE:
        hear_code(reader->words, after);
        break;
    case MEANS_FATAL:
        hear_error(reader, line, true, false);
        break;
    case MEANS_CPP_EXCEPTION:
        hear_throw(reader, (struct line){after, line.end});
        break;
    case MEANS_TRACEBACK:
        reader->in_traceback = true;
        break;
    case MEANS_WRAPPED:
    case MEANS_HANDLING:
    case MEANS_ASIDE:
        reader->link = pattern->meaning;
        break;
    case MEANS_DOUBT:
    case MEANS_COMPLAINT:
        hear_other(reader);
        if (pattern_complains(line.start, length_of(line)) && !is_warning(line))
            hear_error(reader, line, false, pattern->meaning == MEANS_DOUBT);
        break;
    }
}

/* Indented lines quote source code and list frames, so the phrases in them mean nothing. */
static void read_indented(struct reader *reader, struct line line)
{
    const char *after = NULL;

    if (starts_with(line, "what():"))
        hear_what(reader, line, pattern_find(line.start, length_of(line), &after));
    else if (starts_with(line, "Errorcode: "))
        hear_code(reader->words, line.start + strlen("Errorcode: "));
    else if (starts_with(line, "File \"") && !reader->in_traceback)
        reader->in_traceback = holds(line, ", in "); /* the tail began inside a traceback */
}

static void read_margin(struct reader *reader, struct line line)
{
    const char *after = NULL;
    const struct pattern *pattern = pattern_find(line.start, length_of(line), &after);
    bool decided =
        pattern && (pattern->meaning == MEANS_NOTHING || pattern->meaning == MEANS_ABORT);

    if (!decided && is_python_exception(reader, line))
        hear_exception(reader, line, pattern);
    else if (pattern)
        hear_pattern(reader, line, pattern, after);
    else
        hear_other(reader);
}

static void read_line(struct reader *reader, struct line whole)
{
    struct line line = trim(whole);
    bool indented = line.start > whole.start || starts_with(line, "what():");

    if (length_of(line) == 0 || starts_with(line, "frame #"))
        return;
    if (indented)
        read_indented(reader, line);
    else
        read_margin(reader, line);
    reader->after_indented = indented;
}

const char *last_words_clip(const char *tail)
{
    size_t length = tail ? strlen(tail) : 0;

    if (length == 0)
        return "";
    return length > TAIL_LIMIT ? tail + length - TAIL_LIMIT : tail;
}

void last_words_read(const char *tail, struct last_words *words)
{
    struct reader reader = {.words = words};

    *words = (struct last_words){0};
    for (const char *start = last_words_clip(tail); *start;) {
        const char *end = strchrnul(start, '\n');

        read_line(&reader, unlabel((struct line){start, end}));
        start = *end ? end + 1 : end;
    }
}
