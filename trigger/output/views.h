/* How the `info` of a node's answer is shown to a person. It may hold anything. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/strlist.h"
#include "common/protocol/info.h"

/*
 * Text, which is shown and folded like the output of a command; a row of a table; or both.
 * `facts` are the names that were asked for.
 */
struct view {
    void (*describe)(const struct info *info, struct buffer *text);
    void (*heading)(const struct strlist *facts, struct strlist *row);
    void (*cells)(const struct strlist *facts, const struct info *info, struct strlist *row);
};

extern const struct view view_status;
extern const struct view view_all_facts;
extern const struct view view_chosen_facts;
extern const struct view view_actions;
extern const struct view view_caller;
