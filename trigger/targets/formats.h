/*
 * The formats of an inventory: one reader for each. Any of them may be a program's output, so
 * nothing in them is trusted. Errors name the file and, where it has them, the line.
 */
#pragma once

#include "common/base/textfile.h"
#include "trigger/targets/inventory.h"
#include "trigger/targets/yamlfile.h"

/* Whether the line, which may go on past its newline, is an INI header such as "[web]". */
bool ansible_is_section(const char *line);
bool ansible_read_ini(struct inventory *inventory, struct textfile *file, struct error *error);
/* What an inventory script, or ansible-inventory, prints for --list; or a bare list of names. */
bool ansible_read_json(struct inventory *inventory, const struct textfile *file,
                       struct error *error);
/* Whether a group in it has "hosts", "children" or "vars", or it is otherwise Ansible's. */
bool ansible_is_yaml(struct yamlfile *yaml);
bool ansible_read_yaml(struct yamlfile *yaml, struct error *error);

/*
 * ClusterShell's "group: hosts" lines, and its YAML of sources with such groups. Many other files
 * have that shape. So unless `is_certain`, one with no range and no @group is refused, except when
 * all of its words look like hosts and some value has several.
 */
bool clustershell_read_flat(struct inventory *inventory, struct textfile *file, bool is_certain,
                            struct error *error);
bool clustershell_read_yaml(struct yamlfile *yaml, bool is_certain, struct error *error);
/* Gives those groups their hosts. Call it after the last source: they may refer to any group. */
bool clustershell_evaluate(struct inventory *inventory, struct error *error);

bool genders_read(struct inventory *inventory, struct textfile *file, struct error *error);

struct spreadsheet_header {
    int line; /* 0 if there is none */
    char delimiter;
    size_t headings;
    bool is_first_row;
    /* Its headings are words, and a row of the same width follows: it is not there by chance. */
    bool is_convincing;
};
/* Looks in the first rows for one that heads a host column. `column` is its heading, or NULL. */
struct spreadsheet_header spreadsheet_find_header(const struct textfile *file, const char *column);
bool spreadsheet_read(struct inventory *inventory, const struct textfile *file, const char *column,
                      struct error *error);
