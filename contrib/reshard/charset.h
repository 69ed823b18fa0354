/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <archive.h>
#include <stdbool.h>

/* libarchive converts names by the locale. The program stays in the C locale, where names in tar
 * pass as bytes; these calls use UTF-8 where a format says that a name is in it. */

bool charset_is_utf8(const char *name);

/* Whether the result of reading or writing a header is good. A name that could not be converted,
 * and so was kept as it is, causes a warning that is none. */
bool charset_header_is_good(struct archive *archive, int result);

/* Both return what the call of libarchive does. */
int charset_read_zip_header(struct archive *zip, struct archive_entry **entry);
int charset_write_header(struct archive *writer, struct archive_entry *entry);
