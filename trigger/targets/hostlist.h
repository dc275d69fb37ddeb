/* Plain lists of hosts, as kept for dsh and pdsh: words between blanks or commas, and comments. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/base/textfile.h"

typedef bool hostlist_visitor(const char *word, void *context, struct error *error);

/* Visits each word, without quotes or login. The place is added to the visitor's error. */
bool hostlist_read(struct textfile *file, hostlist_visitor *visit, void *context,
                   struct error *error);
/* Adds the words of one line that has no comment, without their quotes. */
void hostlist_split(const char *line, struct strlist *words);
/* "web01" from "root@web01". */
const char *hostlist_without_login(const char *word);
