/* SPDX-License-Identifier: MIT */
#include "common/text/sanitize.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define ESC 0x1b

/* The length of the escape sequence that starts at `in`. */
static size_t escape_length(const unsigned char *in, size_t count)
{
    size_t i = 2;

    if (count < 2 || in[1] < ' ' || in[1] > '~')
        return 1;
    if (in[1] == '[') {
        while (i < count && in[i] >= ' ' && in[i] < '@')
            i++;
        return i < count && in[i] >= '@' && in[i] <= '~' ? i + 1 : i;
    }
    if (in[1] == ']') {
        while (i < count && in[i] != '\a' && in[i] != ESC)
            i++;
        return i < count && in[i] == '\a' ? i + 1 : i;
    }
    return i;
}

static bool reorders_text(uint32_t code)
{
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* The length of the printable UTF-8 character at `in`, or 0 if there is none. */
static size_t printable_length(const unsigned char *in, size_t count)
{
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};

    if (in[0] < 0xc0 || in[0] > 0xf4)
        return in[0] >= ' ' && in[0] <= '~';

    size_t length = 2 + (in[0] >= 0xe0) + (in[0] >= 0xf0);
    uint32_t code = in[0] & (0x7fU >> length);

    for (size_t i = 1; i < length; i++) {
        if (i == count || (in[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (in[i] & 0x3fU);
    }
    if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    return reorders_text(code) ? 0 : length;
}

static char *truncate_with_dots(char *out, size_t size, size_t used)
{
    out[used] = '\0';
    if (used > size - 4)
        used = size - 4;
    while (used > 0 && (out[used] & 0xc0) == 0x80)
        used--;
    memcpy(out + used, "...", 4);
    return out;
}

char *sanitize_bytes(char *out, size_t size, const char *bytes, size_t count)
{
    const unsigned char *in = (const unsigned char *)bytes;
    size_t used = 0;

    for (size_t i = 0; i < count;) {
        if (in[i] == ESC) {
            i += escape_length(in + i, count - i);
            continue;
        }

        size_t length = printable_length(in + i, count - i);
        const char *piece = bytes + i;

        if (length == 0) {
            piece = in[i] == '\t' || in[i] == '\n' || in[i] == '\r' ? " " : "?";
            length = 1;
        }
        if (used + length >= size)
            return truncate_with_dots(out, size, used);
        memcpy(out + used, piece, length);
        used += length;
        i += length;
    }
    out[used] = '\0';
    return out;
}

char *sanitize_string(char *out, size_t size, const char *string)
{
    return sanitize_bytes(out, size, string ? string : "", string ? strlen(string) : 0);
}
