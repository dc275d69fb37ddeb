#include "trigger/output/change_view.h"

#include <stdlib.h>
#include <string.h>

#include "trigger/output/event_text.h"
#include "trigger/output/lines.h"
#include "trigger/output/wording.h"
#include "trigger/targets/fold.h"

#define INDENT "    "
#define GAP 2
#define COLUMN_MAX 45
/* One failure can skip hundreds of resources. */
#define SKIPPED_SHOWN_MAX 5

/* Fills `label`, and returns the block's detail for the caller to free. */
static char *read_block(const struct changes *changes, const struct change_block *block,
                        struct buffer *label)
{
    struct buffer text = spool_contents(block->text);
    size_t place = strcspn(buffer_text(&text), "\n");
    event_text_add_label(label, block->event, changes->has_changed && changes->has_pending);
    if (place)
        buffer_printf(label, "  %.*s", (int)place, text.data);
    buffer_drop(&text, place + (place < text.length));
    return buffer_take(&text);
}

struct change_view change_view_for(const struct changes *changes, enum output_stream stream)
{
    struct change_view view = {changes, console_width(stream), SIZE_MAX, .painted = true,
                               .stream = stream};
    for (size_t i = 0; i < changes->block_count; i++) {
        struct buffer label = {0};
        free(read_block(changes, &changes->blocks[i], &label));
        size_t column = lines_width(label.data) + GAP;
        if (column > view.column && column <= COLUMN_MAX)
            view.column = column;
        buffer_free(&label);
    }
    return view;
}

static void add_painted(struct buffer *out, const struct change_view *view, enum colour colour,
                        const char *text)
{
    console_paint(out, view->stream, view->painted ? colour : COLOUR_NONE, text);
}

static char *fold_hosts(const struct changes *changes, const struct change_block *block)
{
    const char **names = xcalloc(block->host_count, sizeof *names);
    for (size_t i = 0; i < block->host_count; i++)
        names[i] = changes->hosts->items[block->hosts[i]].name;
    char *folded = fold_names(names, block->host_count);
    free(names);
    return folded;
}

/* Adds the label and the hosts, and returns the width of the line that it leaves open. */
static size_t add_heading(struct buffer *out, const struct change_view *view,
                          const struct change_block *block, const char *label)
{
    static const enum colour colours[] = {
        [EVENT_CHANGED] = COLOUR_CHANGED,
        [EVENT_PENDING] = COLOUR_CHANGED,
        [EVENT_FAILED] = COLOUR_BAD,
        [EVENT_SKIPPED] = COLOUR_DOUBT,
    };
    char *hosts = fold_hosts(view->changes, block);
    size_t used = lines_width(label);
    size_t column = view->column;
    if (column < used + GAP || column + strlen(hosts) > view->width)
        column = used + GAP;
    add_painted(out, view, colours[block->event->status], label);
    if (column + strlen(hosts) > view->width) {
        buffer_add_char(out, '\n');
        used = 0;
        column = GAP;
    }
    buffer_printf(out, "%*s", (int)(column - used), "");
    buffer_add_text(out, hosts);
    column += strlen(hosts);
    free(hosts);
    return column;
}

static void add_remark(struct buffer *out, const struct change_view *view,
                       const struct change_block *block, size_t used)
{
    const char *example = view->changes->hosts->items[block->example].name;
    char *remark = block->variants == block->host_count
                       ? xasprintf("each its own; for example %s:", example)
                       : xasprintf("in %zu variants; for example %s:", block->variants, example);
    buffer_printf(out, used + strlen(", ") + strlen(remark) <= view->width ? ", %s" : "\n  %s",
                  remark);
    free(remark);
}

static enum colour colour_of_line(const struct change_block *block, const char *line)
{
    if (block->event->status == EVENT_FAILED || (*line != '+' && *line != '-'))
        return COLOUR_NONE;
    return *line == '+' ? COLOUR_GOOD : COLOUR_BAD;
}

static void add_detail(struct buffer *out, const struct change_view *view,
                       const struct change_block *block, char *detail)
{
    size_t count = 0;
    for (char *line; (line = strsep(&detail, "\n")) && *line; count++) {
        if (count >= view->lines_max)
            continue;
        enum colour colour = colour_of_line(block, line);
        buffer_add_text(out, view->signs_first && colour != COLOUR_NONE ? "" : INDENT);
        add_painted(out, view, colour, line);
        buffer_add_char(out, '\n');
    }
    if (count > view->lines_max)
        buffer_printf(out, INDENT "[%zu line%s left out]\n", count - view->lines_max,
                      wording_plural(count - view->lines_max));
}

static void add_block(struct buffer *out, const struct change_view *view,
                      const struct change_block *block)
{
    struct buffer label = {0};
    char *detail = read_block(view->changes, block, &label);
    size_t used = add_heading(out, view, block, label.data);
    if (block->variants > 1)
        add_remark(out, view, block, used);
    buffer_add_char(out, '\n');
    add_detail(out, view, block, detail);
    free(detail);
    buffer_free(&label);
}

static bool skips_with(const struct change_block *block, const struct change_block *first)
{
    return block->event->status == EVENT_SKIPPED && block->host_count == first->host_count &&
           memcmp(block->hosts, first->hosts, first->host_count * sizeof *first->hosts) == 0;
}

size_t change_view_add(struct buffer *out, const struct change_view *view, size_t index)
{
    const struct change_block *blocks = &view->changes->blocks[index];
    size_t count = 1;
    while (blocks->event->status == EVENT_SKIPPED && index + count < view->changes->block_count &&
           skips_with(&blocks[count], blocks))
        count++;
    size_t shown = count > SKIPPED_SHOWN_MAX ? SKIPPED_SHOWN_MAX - 1 : count;
    for (size_t i = 0; i < shown; i++)
        add_block(out, view, &blocks[i]);
    if (shown < count) {
        char *label = xasprintf("and %zu more skipped", count - shown);
        add_heading(out, view, blocks, label);
        buffer_add_char(out, '\n');
        free(label);
    }
    return index + count;
}

void change_view_print(const struct changes *changes, enum output_stream stream)
{
    struct change_view view = change_view_for(changes, stream);
    for (size_t at = 0; at < changes->block_count;) {
        struct buffer out = {0};
        at = change_view_add(&out, &view, at);
        console_flush(stream, &out);
    }
}
