/*
 * An inventory in YAML, loaded by libyaml. This adds what libyaml leaves to its callers: merge
 * keys, repeated keys, null, and limits, since through aliases a small file can be huge or endless.
 */
#pragma once

#include <yaml.h>

#include "common/base/textfile.h"
#include "trigger/targets/inventory.h"

#define YAMLFILE_DEPTH_MAX 200

struct yamlfile {
    struct inventory *inventory; /* that it is read into */
    const char *name;
    yaml_document_t document;
    yaml_node_t *root;  /* NULL in an empty file */
    size_t *last_merge; /* for each node, the last listing of pairs that included it */
    size_t merges;
};

struct yamlfile_pair {
    const char *key;
    yaml_node_t *key_node;
    yaml_node_t *value;
};

/* Free `items`. */
struct yamlfile_pairs {
    struct yamlfile_pair *items;
    size_t count;
};

/* Close it only after success. */
bool yamlfile_open(struct yamlfile *yaml, struct inventory *inventory, const struct textfile *file,
                   struct error *error);
void yamlfile_close(struct yamlfile *yaml);

/* The pairs of a mapping, each key once. Null has none, and anything else is an error. */
bool yamlfile_pairs(struct yamlfile *yaml, yaml_node_t *node, struct yamlfile_pairs *pairs,
                    struct error *error);
bool yamlfile_is_null(const yaml_node_t *node);
/* A scalar's text, "" for null; NULL for a list or a mapping. */
const char *yamlfile_text(const yaml_node_t *node);
int yamlfile_line(const yaml_node_t *node);
/* Nodes are numbered from 0, below the count. */
size_t yamlfile_node_count(const struct yamlfile *yaml);
size_t yamlfile_node_number(const struct yamlfile *yaml, const yaml_node_t *node);
/* Puts the node's file and line before the error, and returns false. */
bool yamlfile_locate(const struct yamlfile *yaml, const yaml_node_t *node, struct error *error);
