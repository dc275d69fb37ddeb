/*
 * Tells which format an inventory has, from a prefix such as "genders:" or else from its name and
 * contents. Where a wrong guess would turn an attribute or a heading into a host, it refuses.
 */
#pragma once

#include <stdbool.h>

#include "common/base/textfile.h"

enum format {
    FORMAT_UNSTATED,
    FORMAT_LIST,
    FORMAT_INI,
    FORMAT_JSON,
    FORMAT_YAML, /* Ansible's or ClusterShell's */
    FORMAT_ANSIBLE_YAML,
    FORMAT_CLUSTERSHELL,
    FORMAT_GENDERS,
    FORMAT_CSV,
};

struct format_prefix {
    enum format format;
    char column[64]; /* of "csv=COLUMN:"; or empty */
    size_t length;   /* with its colon; 0 if there is no prefix */
};

struct format_prefix detect_prefix(const char *source);
bool detect_format(const struct textfile *file, enum format *format, struct error *error);
/* Whether ClusterShell's groups are in its YAML form rather than in flat lines. */
bool detect_is_nested(const struct textfile *file);
