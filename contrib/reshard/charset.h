/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The character set of member names. libarchive converts names by the locale. The program stays in
 * the C locale, where tar names pass as bytes; these calls use UTF-8 where a format requires it. */
#pragma once

#include <archive.h>
#include <stdbool.h>

bool charset_is_utf8(const char *name);

/* Whether libarchive read or wrote a header successfully. Its warning that a name could not be
 * converted, and was kept as it is, counts as success. */
bool charset_header_is_good(struct archive *archive, int result);

/* Both return libarchive's result. */
int charset_read_zip_header(struct archive *zip, struct archive_entry **entry);
int charset_write_header(struct archive *writer, struct archive_entry *entry);
