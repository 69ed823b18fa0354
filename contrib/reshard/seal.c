/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/seal.h"

#include <string.h>
#include <sys/xattr.h>

#define ATTRIBUTE "user.smesh.seal2"

/* The hash includes the name: `mv` and `cp -a` keep the attribute, but a copy is the user's. */
static uint64_t owner_of(const struct spec *spec, const char *name)
{
    struct path first = template_name(spec->template, 0);
    const char *parts[] = {first.text, spec->key_map ? spec->key_map : "", name};
    uint64_t owner = 0;

    for (size_t i = 0; i < sizeof(parts) / sizeof(parts[0]); i++)
        owner = XXH64(parts[i], strlen(parts[i]), owner);
    return owner;
}

void seal_write(int fd, const struct spec *spec, const char *name, struct checksum plain,
                struct checksum packed)
{
    struct seal seal;

    memset(&seal, 0, sizeof(seal)); /* its padding is stored too */
    seal.plain = plain;
    seal.packed = packed;
    seal.owner = owner_of(spec, name);
    fsetxattr(fd, ATTRIBUTE, &seal, sizeof(seal), 0);
}

bool seal_read(int fd, const struct spec *spec, const char *name, struct seal *seal)
{
    return fgetxattr(fd, ATTRIBUTE, seal, sizeof(*seal)) == sizeof(*seal) &&
           seal->owner == owner_of(spec, name);
}
