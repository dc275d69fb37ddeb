/* Append-only files of JSON lines. A line that a crash tore is skipped, and harms no other. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Appends all of the line or none of it. `fd` is open for reading too. */
bool lines_append(int fd, const json_t *line);
/* The next whole line as a new object, or NULL. `offset` moves past it. */
json_t *lines_next(FILE *file, off_t *offset);
bool lines_is(const json_t *line, const char *type);
/* Copies those members that `from` has. `names` ends in NULL. */
void lines_copy(json_t *line, const json_t *from, const char *const *names);
