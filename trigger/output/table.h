/* Aligned columns. */
#pragma once

#include <stddef.h>

#include "common/base/buffer.h"
#include "common/base/strlist.h"
#include "trigger/process/console.h"

/* Adds a cell from a node's text, made safe to print. NULL and "" give "-". */
void table_cell(struct strlist *row, const char *text);
/*
 * Prints the heading and each row that has cells. On a terminal, lines that would wrap are cut at
 * the right edge.
 */
void table_print(const struct strlist *heading, const struct strlist *rows, size_t count);
