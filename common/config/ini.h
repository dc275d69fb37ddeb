/*
 * The syntax of every rouse configuration file, read into memory with its line numbers.
 * Repeated sections and keys are errors here; what the keys mean is for settings.h.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"
#include "common/base/textfile.h"

struct ini_entry {
    char *key;   /* in lower case up to its first dot: "env.LANG" */
    char *value; /* without comments, with its quotes, continuation lines joined */
    int line;
    bool at_semicolon; /* a comment that starts with ";" follows it */
};

struct ini_section {
    char *kind; /* "action" in [action run], in lower case */
    char *name; /* "run", in lower case; "" when there is none */
    int line;
    const char *file;
    struct ini_entry *entries;
    size_t entry_count;
};

struct ini {
    char *file;
    struct ini_section *sections;
    size_t section_count;
};

/* After a failure there is nothing to free. */
bool ini_load(struct ini *ini, const char *path, struct error *error);
bool ini_read(struct ini *ini, struct textfile *file, struct error *error);
const struct ini_entry *ini_find(const struct ini_section *section, const char *key);
/* The error for a section that is none of `kinds`, a list that ends in NULL. Returns false. */
bool ini_unknown_section(const struct ini_section *section, const char *const *kinds,
                         struct error *error);
void ini_free(struct ini *ini);
