/* The view by resource: lays out the blocks of changes.h, for a terminal or for a report. */
#pragma once

#include "trigger/output/changes.h"
#include "trigger/process/console.h"

struct change_view {
    const struct changes *changes;
    size_t width;     /* a heading that is wider is broken; SIZE_MAX for never */
    size_t lines_max; /* of each block's detail */
    bool signs_first; /* the lines that a change adds and removes are not indented */
    bool painted;     /* in colour, if `stream` takes it */
    enum output_stream stream;
    size_t column; /* where the hosts start */
};

/* One for a console, which may then be adjusted. */
struct change_view change_view_for(const struct changes *changes, enum output_stream stream);
/* Adds the block at `index`, or a few that go together, and returns the index of the next. */
size_t change_view_add(struct buffer *out, const struct change_view *view, size_t index);
void change_view_print(const struct changes *changes, enum output_stream stream);
