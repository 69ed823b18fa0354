/* SPDX-License-Identifier: MIT */
#include "common/pool/loose_json.h"

#include <string.h>

#include "common/text/harmless.h"
#include "common/text/text.h"

#define SPACE " \t\r\n"
#define DIGITS "0123456789"

static bool starts_comment(const char *c)
{
    return *c == '#' || strncmp(c, "//", 2) == 0;
}

static const char *skip_blanks(const char *c)
{
    for (c += strspn(c, SPACE); starts_comment(c); c += strspn(c, SPACE))
        c += strcspn(c, "\n");
    return c;
}

static const char *copy_string(const char *c, struct text *out)
{
    const char *end = c + 1;

    while (*end && *end != *c)
        end += *end == '\\' && end[1] ? 2 : 1;
    text_add(out, "\"%.*s%s", (int)(end - c - 1), c + 1, *end ? "\"" : "");
    return *end ? end + 1 : end;
}

/* Copies one token as strict JSON, and returns the start of the next. Lines stay where they are. */
static const char *copy_token(const char *c, struct text *out)
{
    size_t digits = strspn(c, DIGITS);
    size_t length = digits ? digits : 1;

    if (*c == '"' || *c == '\'')
        return copy_string(c, out);
    if (starts_comment(c))
        return c + strcspn(c, "\n");
    if (strncmp(c, "None", 4) == 0) {
        text_add(out, "null");
        return c + 4;
    }
    if (digits && c[digits] == ':')
        text_add(out, "\"%.*s\"", (int)digits, c);
    else if (*c == ',' && (*skip_blanks(c + 1) == ']' || *skip_blanks(c + 1) == '}'))
        text_add(out, " ");
    else
        text_add_bytes(out, c, length);
    return c + length;
}

json_t *loose_json_parse(const char *text, struct error *error)
{
    struct text strict = {0};
    json_error_t fault;
    json_t *document = NULL;

    while (*text)
        text = copy_token(text, &strict);
    if (strict.failed)
        error_set(error, "out of memory");
    else if (!(document = json_loads(text_string(&strict),
                                     JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &fault)))
        error_set(error, "line %d, column %d: this is not JSON: %s", fault.line, fault.column,
                  HARMLESS(fault.text, sizeof(fault.text)));
    text_clear(&strict);
    return document;
}
