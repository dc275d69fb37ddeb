/* Writes many host names as few: "db1,web[01-38,40].example.com". */
#pragma once

#include <stddef.h>

/*
 * `names` are those of struct host, in any order. The result is sorted, has no blanks, and as a
 * target gives exactly these names again. Parts are joined by the commas outside brackets. Quote
 * it with words_quote() in a command to be pasted. The caller frees it.
 */
char *fold_names(const char *const *names, size_t count);
