/*
 * Reads, writes, copies and frees a struct by one table of its JSON members. A zeroed struct has
 * every member absent.
 *
 * Where one struct serves several kinds of message, each kind is a variant: one bit, which the
 * table's masks refer to. A struct with one kind only uses VARIANT_ALL.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"

#define VARIANT(kind) (1U << (kind))
#define VARIANT_ALL (~0U)

/* For a number whose zero means something. */
struct maybe_number {
    bool known;
    int64_t value;
};
#define KNOWN_NUMBER(number) ((struct maybe_number){true, (number)})

/* For a list that means something when it is empty. */
struct maybe_list {
    struct strlist list;
    bool known;
};

/* For a flag whose default depends on the message. */
enum maybe_flag {
    MAYBE_UNSAID,
    MAYBE_FALSE,
    MAYBE_TRUE,
};

enum field_type {
    FIELD_FLAG,         /* bool */
    FIELD_MAYBE_FLAG,   /* enum maybe_flag */
    FIELD_NUMBER,       /* int64_t */
    FIELD_MAYBE_NUMBER, /* struct maybe_number */
    FIELD_CHOICE,       /* an enum, spelt as in `names` */
    FIELD_TEXT,         /* char * */
    FIELD_CHARS,        /* char[size] */
    FIELD_LIST,         /* struct strlist */
    FIELD_MAYBE_LIST,   /* struct maybe_list; not for strict reading */
    FIELD_MAP,          /* struct strmap */
    FIELD_OBJECT,       /* a pointer to a struct of `size` bytes, which `fields` describes */
    FIELD_OBJECTS,      /* a pointer to an ARRAY_PUSH() array of those, then a size_t count */
    FIELD_INLINE,       /* a struct, whose `fields` are members of this same JSON object */
    FIELD_UNKNOWN,      /* json_t *: the members that the table lacks, kept to be passed on */
};

/* A table of these ends with {0}. */
struct field {
    const char *name;
    uint16_t offset; /* small, since every process has its own copy of the tables */
    uint16_t size;
    enum field_type type;
    unsigned only;     /* the variants that have it; 0 for all */
    unsigned required; /* the variants that always have it, even as false, 0 or empty */

    /* Limits, for strict reading: on a number's value, or on how many items there are. */
    int64_t least;
    int64_t most;
    bool (*check)(const char *text, struct error *error); /* a text, or each item of a list */

    const char *const *names; /* ends in NULL. An empty name stands for absence */
    const struct field *fields;
};

/* The first members of a struct field. Nested structs have their own size, not a pointer's. */
#define FIELD(type, member) offsetof(type, member), sizeof(__typeof__(((type *)0)->member))
#define FIELD_NESTED(type, member) offsetof(type, member), sizeof(*((type *)0)->member)

static inline bool field_is_in(const struct field *field, unsigned variant)
{
    return !field->only || (field->only & variant);
}

bool field_is_present(const struct field *field, const void *whole);

/* Fills a zeroed struct. A member of the wrong type counts as absent. `object` may be NULL. */
void schema_read(const struct field *fields, unsigned variant, const json_t *object, void *target);
/*
 * Like it, but refuses a member that is unknown, missing, of the wrong type or past its limits.
 * `what` is such as "a start request". For tables without nested structs. Free `target` either way.
 */
bool schema_read_strictly(const struct field *fields, unsigned variant, const json_t *object,
                          void *target, const char *what, struct error *error);
/* Whether a struct that was filled in some other way would pass that. */
bool schema_check(const struct field *fields, unsigned variant, const void *source,
                  const char *what, struct error *error);
/* Adds the members that are present or required. */
void schema_write(const struct field *fields, unsigned variant, const void *source, json_t *object);
/* Gives a struct that was copied by assignment its own copy of all that it points to. */
void schema_unshare(const struct field *fields, void *copy);
/* Frees all that the struct points to. */
void schema_free(const struct field *fields, void *target);
