/*
 * Puppet's settings, read from puppet.conf by Puppet's rules and not by ours: there are no trailing
 * comments, the first of two settings wins, and what rouse has no use for is not looked at.
 */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* Where a value came from. The higher wins. */
enum rank {
    RANK_IGNORED,
    RANK_DEFAULT,
    RANK_MAIN,
    RANK_AGENT,
    RANK_FORCED,
};

struct puppet_value {
    struct puppet_value *next;
    char *name;
    char *value;
    enum rank rank;
    int line;
};

/* Start from {.file = ...}, which is borrowed. */
struct puppet_conf {
    struct puppet_value *first;
    const char *file;
};

/* Does nothing if the setting has a value of that rank or a higher one. */
void puppet_conf_set(struct puppet_conf *conf, const char *name, const char *value, enum rank rank,
                     int line);
/* NULL if it is not set. */
struct puppet_value *puppet_conf_find(const struct puppet_conf *conf, const char *name);
/* Adds the file's settings. A missing or unreadable file has none. */
bool puppet_conf_read(struct puppet_conf *conf, struct error *error);
/* A setting that is set, with every $name in it replaced. Free the result either way. */
bool puppet_conf_expand(const struct puppet_conf *conf, const char *name, char **value,
                        struct error *error);
/* The same, made absolute. */
bool puppet_conf_path(const struct puppet_conf *conf, const char *name, char **path,
                      struct error *error);
void puppet_conf_free(struct puppet_conf *conf);
