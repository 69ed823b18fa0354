/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/shard_xattr.h"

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

void shard_xattr_write(int fd, const struct spec *spec, const char *name, struct checksum plain,
                       struct checksum packed)
{
    struct shard_xattr xattr;

    memset(&xattr, 0, sizeof(xattr)); /* its padding is stored too */
    xattr.plain = plain;
    xattr.packed = packed;
    xattr.owner = owner_of(spec, name);
    fsetxattr(fd, ATTRIBUTE, &xattr, sizeof(xattr), 0);
}

bool shard_xattr_read(int fd, const struct spec *spec, const char *name, struct shard_xattr *xattr)
{
    return fgetxattr(fd, ATTRIBUTE, xattr, sizeof(*xattr)) == sizeof(*xattr) &&
           xattr->owner == owner_of(spec, name);
}
