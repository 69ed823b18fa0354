/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The file formats of shards, told from a file's name or its first bytes. */
#pragma once

enum format {
    FORMAT_TAR,
    FORMAT_GZIP,
    FORMAT_ZSTD,
    FORMAT_LZ4,
    FORMAT_ZIP,
    FORMAT_XZ, /* these two are only read */
    FORMAT_BZIP2
};

#define FORMAT_SUFFIXES ".tar, .tar.gz, .tgz, .tar.zst, .tar.lz4 or .zip"
#define FORMAT_MAGIC_SIZE 4

/* The suffix of a shard's name, within `name`, and its format. NULL if it has none that we know. */
const char *format_suffix(const char *name, enum format *format);

/* The format of a file that starts with these bytes. Without a known magic number it is tar. */
enum format format_detect(const unsigned char magic[FORMAT_MAGIC_SIZE]);
