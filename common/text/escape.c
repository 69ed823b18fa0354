/* SPDX-License-Identifier: MIT */
#include "common/text/escape.h"

#include <ctype.h>
#include <stdlib.h>

void escape_add(struct text *out, const char *string)
{
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c > ' ' && *c <= '~' && *c != '%')
            text_add_bytes(out, c, 1);
        else
            text_add(out, "%%%02X", *c);
    }
}

void escape_undo(char *word)
{
    char *out = word;

    for (const char *in = word; *in; in++) {
        if (*in == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            *out++ = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
}
