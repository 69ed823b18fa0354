/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Splits a text into trimmed lines, in place. */
#pragma once

char *line_trim(char *text);

/* The next line of `*rest`, trimmed. After the last one, `*rest` is NULL. */
char *line_next(char **rest);
