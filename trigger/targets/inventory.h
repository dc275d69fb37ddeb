/*
 * Every name met so far, and the groups and variables that the sources gave them. The parsers fill
 * it, groups_settle() checks it, and from then on it answers questions. It does no I/O.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "trigger/targets/index.h"
#include "trigger/targets/name.h"

#define INVENTORY_HOSTS_MAX ((size_t)1 << 20)

enum {
    GROUP_ALL,
    GROUP_UNGROUPED,
};

enum field {
    FIELD_ADDRESS,
    FIELD_CERTNAME,
    FIELD_PORT,
    FIELD_PROXY,
};
#define FIELD_COUNT (FIELD_PROXY + 1)

/* For each field, the number of the variable in force plus one, or 0. */
struct fields {
    uint32_t variable[FIELD_COUNT];
};

struct entry {
    struct fields fields;
    uint32_t bare; /* the entry for this name without its port, which may be this one */
    uint16_t port; /* the one in its name, or 0 */
    bool listed;   /* a source has it, so it is in @all */
    bool grouped;
};

struct group {
    struct ids hosts;
    struct ids children;
    struct fields fields;
    char *undeclared_at; /* "file:line" of the first mention, until a source declares it */
    int64_t priority;
    uint32_t depth;
    size_t visit; /* the last walk that came by */
};

struct inventory {
    size_t limit; /* of hosts; tests and fuzzers may lower it */
    size_t mentions;
    size_t walks;
    int port;
    char *domain;
    struct index names;
    struct entry *entries; /* numbered as `names` */
    struct index group_names;
    struct group *groups; /* numbered as `group_names` */
    struct variable *variables;
    size_t variable_count;
};

/* `domain` may be NULL and `port` 0. Free the inventory even after a failure. */
bool inventory_init(struct inventory *inventory, const char *domain, int port, struct error *error);
void inventory_free(struct inventory *inventory);

enum port_meaning {
    PORT_IS_OURS,
    PORT_IS_SSH, /* and so is dropped */
};
/* Adds the entry for one name to `ids`. That alone does not put it in any group. */
bool inventory_name(struct inventory *inventory, const char *text, enum port_meaning meaning,
                    struct ids *ids, struct error *error);
/* Likewise for every name of a pattern with ranges. */
bool inventory_expand(struct inventory *inventory, const char *pattern, enum port_meaning meaning,
                      struct ids *ids, struct error *error);
/* Counts repeats too, so that many large ranges or groups cannot take long. */
bool inventory_count_mentions(struct inventory *inventory, size_t count, struct error *error);

/* The number of a group, which exists from now on. */
uint32_t inventory_declare(struct inventory *inventory, const char *name);
/* The number of a group that some source must declare. `place` is for the error if none does. */
uint32_t inventory_refer(struct inventory *inventory, const char *name, const char *place);
bool inventory_enrol(struct inventory *inventory, uint32_t group, const struct ids *hosts,
                     struct error *error);
