#include "trigger/output/table.h"

#include <stdlib.h>
#include <string.h>

#include "trigger/output/lines.h"

#define CELL_MAX 200
#define GAP 2

void table_cell(struct strlist *row, const char *text)
{
    char *escaped = lines_escaped(text);
    struct buffer cell = {0};
    lines_clip(&cell, *escaped ? escaped : "-", CELL_MAX);
    strlist_add(row, buffer_text(&cell));
    buffer_free(&cell);
    free(escaped);
}

/* A row's last cell pushes no column aside, so it may hold a long remark. */
static void measure(const struct strlist *row, size_t *widths, size_t columns)
{
    for (size_t i = 0; i < row->count && i < columns; i++) {
        size_t width = lines_width(row->items[i]);
        if (width > widths[i] && (i + 1 < row->count || row->count == columns))
            widths[i] = width;
    }
}

static void add_row(struct buffer *out, const struct strlist *row, const size_t *widths,
                    size_t columns, enum colour colour)
{
    struct buffer line = {0};
    for (size_t i = 0; i < row->count; i++) {
        buffer_add_text(&line, row->items[i]);
        size_t padding = i < columns ? widths[i] - lines_width(row->items[i]) : 0;
        if (i + 1 < row->count)
            buffer_printf(&line, "%*s", (int)(padding + GAP), "");
    }
    struct buffer clipped = {0};
    lines_clip(&clipped, buffer_text(&line), console_width(OUTPUT_STDOUT));
    console_paint(out, OUTPUT_STDOUT, colour, buffer_text(&clipped));
    buffer_add_char(out, '\n');
    buffer_free(&clipped);
    buffer_free(&line);
}

void table_print(const struct strlist *heading, const struct strlist *rows, size_t count)
{
    size_t *widths = xcalloc(heading->count, sizeof *widths);
    measure(heading, widths, heading->count);
    for (size_t i = 0; i < count; i++)
        measure(&rows[i], widths, heading->count);
    struct buffer out = {0};
    add_row(&out, heading, widths, heading->count, COLOUR_FAINT);
    for (size_t i = 0; i < count; i++)
        if (rows[i].count)
            add_row(&out, &rows[i], widths, heading->count, COLOUR_NONE);
    console_flush(OUTPUT_STDOUT, &out);
    free(widths);
}
