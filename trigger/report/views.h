/* How the `info` of a node's answer is shown to a person. It may hold anything. */
#pragma once

#include <jansson.h>

#include "common/base/buffer.h"
#include "common/base/strlist.h"
#include "trigger/cli/options.h"

/* Text, which is shown and folded like the output of a command; a row of a table; or both. */
struct view {
    void (*describe)(json_t *info, struct buffer *text);
    void (*heading)(const struct options *options, struct strlist *row);
    void (*cells)(const struct options *options, json_t *info, struct strlist *row);
};

extern const struct view view_status;
extern const struct view view_all_facts;
extern const struct view view_chosen_facts;
extern const struct view view_actions;
extern const struct view view_caller;
