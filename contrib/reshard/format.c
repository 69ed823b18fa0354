/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/format.h"

#include <string.h>
#include <strings.h>

const char *format_suffix(const char *name, enum format *format)
{
    static const struct {
        const char *text;
        enum format format;
    } suffixes[] = {
        {".tar", FORMAT_TAR},      {".tar.gz", FORMAT_GZIP}, {".tgz", FORMAT_GZIP},
        {".tar.zst", FORMAT_ZSTD}, {".tar.lz4", FORMAT_LZ4}, {".zip", FORMAT_ZIP},
    };
    size_t length = strlen(name);

    for (size_t i = 0; i < sizeof(suffixes) / sizeof(suffixes[0]); i++) {
        size_t size = strlen(suffixes[i].text);

        if (length >= size && strcasecmp(name + length - size, suffixes[i].text) == 0) {
            *format = suffixes[i].format;
            return name + length - size;
        }
    }
    return NULL;
}

enum format format_detect(const unsigned char magic[FORMAT_MAGIC_SIZE])
{
    static const struct {
        const char *bytes;
        enum format format;
    } marks[] = {
        {"\x1f\x8b\x08", FORMAT_GZIP},     {"\x28\xb5\x2f\xfd", FORMAT_ZSTD},
        {"\x50\x2a\x4d\x18", FORMAT_ZSTD}, /* the skippable frame with which pzstd starts */
        {"\x04\x22\x4d\x18", FORMAT_LZ4},  {"\x02\x21\x4c\x18", FORMAT_LZ4}, /* lz4 -l */
        {"PK\x03\x04", FORMAT_ZIP},        {"PK\x05\x06", FORMAT_ZIP},       /* with no members */
        {"\xfd\x37zX", FORMAT_XZ},         {"BZh", FORMAT_BZIP2},
    };

    for (size_t i = 0; i < sizeof(marks) / sizeof(marks[0]); i++) {
        if (memcmp(magic, marks[i].bytes, strlen(marks[i].bytes)) == 0)
            return marks[i].format;
    }
    return FORMAT_TAR;
}
