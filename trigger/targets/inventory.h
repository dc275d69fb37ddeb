/*
 * Every name met so far, and the groups and variables that the sources gave them. The parsers fill
 * it, source_finish() checks it, and from then on it answers questions. It does no I/O.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "trigger/targets/hostname.h"
#include "trigger/targets/index.h"

#define INVENTORY_HOSTS_MAX ((size_t)1 << 20)

enum {
    GROUP_ALL,
    GROUP_UNGROUPED,
};

/* What variables can say about how to reach a host. */
enum property {
    PROPERTY_ADDRESS,
    PROPERTY_CERTNAME,
    PROPERTY_PORT,
    PROPERTY_PROXY,
    PROPERTY_VIA,
};
#define PROPERTY_COUNT (PROPERTY_VIA + 1)

/* For each property, the number of the variable that sets it plus one, or 0. */
struct properties {
    uint32_t variable[PROPERTY_COUNT];
};

struct entry {
    struct properties properties;
    uint32_t without_port; /* the entry for this name without its port, which may be this one */
    uint16_t port;         /* the one in its name, or 0 */
    bool listed;           /* a source has it */
    bool in_all;           /* genders and ClusterShell can list a host and leave it out of @all */
    bool grouped;
    bool online;      /* it is in @online */
    size_t last_walk; /* the last search for members that found it */
};

struct group {
    struct ids hosts;
    struct ids children;
    struct properties properties;
    char *undeclared_at;      /* "file:line" of the first mention, until a source declares it */
    struct buffer definition; /* ClusterShell's expression for its hosts, until it is evaluated */
    char *defined_at;
    int64_t priority;
    uint32_t depth;
    size_t last_walk; /* the last search for members that visited it */
};

struct inventory {
    size_t limit;    /* of hosts; tests and fuzzers may lower it */
    size_t mentions; /* of hosts so far, with repeats */
    size_t walks;    /* searches for a group's members so far */
    int port;
    char *domain;
    struct index names;
    struct entry *entries; /* numbered as `names` */
    struct index group_names;
    struct group *groups; /* numbered as `group_names` */
    struct variable *variables;
    size_t variable_count;
    struct strlist missing; /* for each source that gave no answer, why */
    struct strlist stale;   /* for each whose saved answer is used, why, and how old that is */
    struct index warnings;  /* about the sources, unescaped */
};

/* `domain` may be NULL and `port` 0. Free the inventory even after a failure. */
bool inventory_init(struct inventory *inventory, const char *domain, int port, struct error *error);
void inventory_free(struct inventory *inventory);

const char *inventory_host_name(const struct inventory *inventory, uint32_t id);
const char *inventory_group_name(const struct inventory *inventory, uint32_t id);
size_t inventory_group_count(const struct inventory *inventory);

enum port_meaning {
    PORT_IS_OURS,
    PORT_IS_SSH, /* and so is dropped */
};
/* Adds the entry for one name to `ids`. That alone does not put it in any group. */
bool inventory_add_name(struct inventory *inventory, const char *text, enum port_meaning meaning,
                        struct ids *ids, struct error *error);
/* Likewise for every name of a pattern with ranges. */
bool inventory_add_pattern(struct inventory *inventory, const char *pattern,
                           enum port_meaning meaning, struct ids *ids, struct error *error);
/* Counts repeats too, so that many large ranges or groups cannot take long. */
bool inventory_count_mentions(struct inventory *inventory, size_t count, struct error *error);

/* The number of a group, which exists from now on. */
uint32_t inventory_declare_group(struct inventory *inventory, const char *name);
/* The number of a group that some source must declare. `place` is for the error if none does. */
uint32_t inventory_refer_to_group(struct inventory *inventory, const char *name, const char *place);
/* Refuses a name that could not be shown. */
bool inventory_check_group_name(const char *name, struct error *error);

bool inventory_add_to_group(struct inventory *inventory, uint32_t group, const struct ids *hosts,
                            struct error *error);
/* To the group and to @all. */
bool inventory_add_members(struct inventory *inventory, uint32_t group, const struct ids *hosts,
                           struct error *error);
/*
 * To the group "key:value", or "key" if `value` is NULL. Blanks, and whatever else would not be
 * read back as part of a target, become "_".
 */
bool inventory_add_to_label(struct inventory *inventory, const char *key, const char *value,
                            const struct ids *hosts, struct error *error);

/* Notes a part of a file that was skipped. Repeats, and all but the first few, are dropped. */
void inventory_warn(struct inventory *inventory, const char *format, ...) PRINTF_LIKE(2, 3);
