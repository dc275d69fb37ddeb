/* Reads an inventory source, whatever its kind: a file, a directory or an executable. */
#pragma once

#include "trigger/targets/inventory.h"

/* `timeout_ms` is for each executable. */
bool source_load(struct inventory *inventory, const char *path, int64_t timeout_ms,
                 struct error *error);
/*
 * Reads Ansible's JSON or INI, or a plain list, and touches no file. The hosts of a plain list join
 * `group`, which may be NULL. `name` is for messages.
 */
bool source_parse(struct inventory *inventory, const char *name, const char *group,
                  const char *bytes, size_t length, struct error *error);
