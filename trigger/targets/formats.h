/* Ansible's two forms of inventory. Both may come from a program, so nothing in them is trusted. */
#pragma once

#include "common/base/textfile.h"
#include "trigger/targets/inventory.h"

/* Whether the text has a section or a variable, which a plain list of hosts has not. */
bool ansible_is_ini(const struct textfile *file);
bool ansible_read_ini(struct inventory *inventory, struct textfile *file, struct error *error);
/* What an inventory script, or ansible-inventory, prints for --list; or a bare list of names. */
bool ansible_read_json(struct inventory *inventory, const struct textfile *file,
                       struct error *error);
