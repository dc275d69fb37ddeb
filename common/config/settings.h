/* Fills a struct from a section of a configuration file, by a table of its keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/config/ini.h"

enum setting_type {
    SETTING_TEXT,     /* char * */
    SETTING_PATH,     /* char *, resolved against the file */
    SETTING_OFF_PATH, /* likewise, or SETTING_NONE as written */
    SETTING_LIST,     /* struct strlist */
    SETTING_WORDS,    /* struct strlist, split like a command */
    SETTING_SWITCH,   /* bool */
    SETTING_NUMBER,   /* int64_t, from `least` to `most` */
    SETTING_DURATION, /* int64_t milliseconds, at least `least` */
    SETTING_SIZE,     /* int64_t bytes, from `least` to `most` if that is set */
    SETTING_FAMILY,   /* every key that starts with `key`, left to the caller */
};

#define SETTING_NONE "none"

/* A table of these ends with {0}. */
struct setting {
    const char *key;
    size_t offset;
    enum setting_type type;
    int64_t least;
    int64_t most;
    /* Asked about a text, and about each item of a list. The place is added to its error. */
    bool (*check)(const char *value, struct error *error);
    /* No item can hold a comma, so quotes around the whole list are not ambiguous. */
    bool comma_free;
};

/* Keys left out keep what `target` held. An unknown key is an error. */
bool settings_apply(const struct setting *table, const struct ini_section *section, void *target,
                    struct error *error);
/* Frees the texts and lists that the table describes. */
void settings_free(const struct setting *table, void *target);
