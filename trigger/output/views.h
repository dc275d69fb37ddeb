/* How the `info` of a node's answer is shown to a person. It may hold anything. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/strlist.h"
#include "common/protocol/info.h"
#include "trigger/net/net.h"

/* What a view knows besides the node's words. */
struct view_context {
    const struct strlist *facts; /* the names that were asked for */
    struct net *net;             /* for the admin's own CRLs */
};

/* Text, which is shown and folded like the output of a command; a row of a table; or both. */
struct view {
    void (*describe)(const struct view_context *context, const struct info *info,
                     struct buffer *text);
    void (*heading)(const struct view_context *context, struct strlist *row);
    void (*cells)(const struct view_context *context, const struct info *info, struct strlist *row);
};

extern const struct view view_status;
extern const struct view view_all_facts;
extern const struct view view_chosen_facts;
extern const struct view view_actions;
extern const struct view view_caller;
