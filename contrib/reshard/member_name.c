/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/member_name.h"

#include <ctype.h>
#include <string.h>

#include "common/text/prefix.h"

const char *member_record_start(const char *name)
{
    while (starts_with(name, "./"))
        name += 1 + strspn(name + 1, "/");
    return name;
}

const char *member_record_end(const char *name)
{
    const char *base = basename(name);

    return strchrnul(base + strspn(base, "."), '.');
}

static bool is_reserved(const char *name)
{
    if (!starts_with(name, "__"))
        return false;

    const char *end = strchrnul(name, '/');

    return end - name >= 4 && starts_with(end - 2, "__");
}

bool member_is_in_sample(const char *name)
{
    const char *base = basename(name);

    return *base != '.' && strchr(base, '.') && !is_reserved(name);
}

bool member_is_macos_file(const char *name)
{
    const char *base = basename(name);

    return starts_with(base, "._") || strcmp(base, ".DS_Store") == 0 ||
           starts_with(member_record_start(name), "__MACOSX/");
}

size_t member_count_tildes(const char *name)
{
    const char *end = member_record_end(name);
    const char *number = end;
    size_t tildes = 0;

    while (number > name && isdigit((unsigned char)number[-1]))
        number--;
    for (const char *at = number; number < end && at > name && at[-1] == '~'; at--)
        tildes++;
    return tildes;
}
