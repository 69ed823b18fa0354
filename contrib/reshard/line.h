/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Both cut up a text in place. */

/* Drops the blanks around a text. */
char *line_trim(char *text);

/* The next line of `*rest`, trimmed. After the last one, `*rest` is NULL. */
char *line_next(char **rest);
