#include "common/protocol/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/strlist.h"
#include "common/base/strmap.h"
#include "common/protocol/wire.h"

/* What lies at a field's offset. */
union member {
    bool flag;
    int choice;
    int64_t number;
    struct maybe_number maybe;
    char *text;
    struct strlist list;
    struct maybe_list maybe_list; /* which starts with `list` */
    struct strmap map;
    json_t *unknown;
    struct objects {
        char *items;
        size_t count;
    } objects;
};

/* Members are copied in and out, since a struct holds only one alternative of the union. */
static size_t member_size(const struct field *field)
{
    switch (field->type) {
    case FIELD_CHARS:
    case FIELD_INLINE:
        return 0;
    case FIELD_OBJECT:
        return sizeof(char *);
    case FIELD_OBJECTS:
        return sizeof(struct objects);
    default:
        return field->size;
    }
}

static char *address_of_member(const struct field *field, const void *whole)
{
    return (char *)whole + field->offset;
}

/* A single nested struct comes out as an array of none or one. */
static union member get(const struct field *field, const void *whole)
{
    union member member = {.maybe_list = {.known = false}};
    memcpy(&member, address_of_member(field, whole), member_size(field));
    if (field->type == FIELD_OBJECT)
        member.objects.count = member.objects.items != NULL;
    return member;
}

static void put(const struct field *field, void *whole, const union member *member)
{
    memcpy(address_of_member(field, whole), member, member_size(field));
}

bool field_is_present(const struct field *field, const void *whole)
{
    union member member = get(field, whole);
    switch (field->type) {
    case FIELD_FLAG:
        return member.flag;
    case FIELD_MAYBE_FLAG:
        return member.choice != MAYBE_UNSAID;
    case FIELD_NUMBER:
        return member.number != 0;
    case FIELD_MAYBE_NUMBER:
        return member.maybe.known;
    case FIELD_CHOICE:
        return field->names[member.choice][0];
    case FIELD_CHARS:
        return *address_of_member(field, whole);
    case FIELD_TEXT:
        return member.text;
    case FIELD_LIST:
        return member.list.count;
    case FIELD_MAYBE_LIST:
        return member.maybe_list.known;
    case FIELD_MAP:
        return member.map.count;
    case FIELD_OBJECT:
    case FIELD_OBJECTS:
        return member.objects.count;
    default:
        return false;
    }
}

static const struct field *find(const struct field *fields, unsigned variant, const char *name)
{
    for (const struct field *field = fields; field->name; field++) {
        const struct field *found = field;
        if (field->type == FIELD_INLINE)
            found = find(field->fields, variant, name);
        else if (field->type == FIELD_UNKNOWN || strcmp(field->name, name) != 0)
            found = NULL;
        if (found && field_is_in(field, variant))
            return found;
    }
    return NULL;
}

static json_t *unknown_members(const struct field *fields, unsigned variant, json_t *object)
{
    json_t *unknown = NULL;
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        if (find(fields, variant, name))
            continue;
        if (!unknown)
            unknown = json_object();
        json_object_set(unknown, name, value);
    }
    return unknown;
}

static void read_nested(const struct field *field, unsigned variant, const json_t *value,
                        struct objects *objects)
{
    if (!json_is_object(value))
        return;
    objects->items = array_grow(objects->items, objects->count, field->size);
    schema_read(field->fields, variant, value, objects->items + objects->count++ * field->size);
}

static void read_member(const struct field *field, unsigned variant, const json_t *object,
                        void *target)
{
    json_t *value = json_object_get(object, field->name);
    const char *text = json_string_value(value);
    union member member = {.objects = {0}};
    const char *name;
    json_t *item;
    size_t index;
    switch (field->type) {
    case FIELD_FLAG:
        member.flag = json_is_true(value);
        break;
    case FIELD_MAYBE_FLAG:
        if (json_is_boolean(value))
            member.choice = json_is_true(value) ? MAYBE_TRUE : MAYBE_FALSE;
        break;
    case FIELD_NUMBER:
        member.number = wire_number(object, field->name, 0);
        break;
    case FIELD_MAYBE_NUMBER:
        if (wire_number(object, field->name, INT64_MIN) != INT64_MIN)
            member.maybe = KNOWN_NUMBER(json_integer_value(value));
        break;
    case FIELD_CHOICE:
        for (int i = 0; text && field->names[i]; i++)
            member.choice = strcmp(text, field->names[i]) == 0 ? i : member.choice;
        break;
    case FIELD_TEXT:
        member.text = xstrdup_or_null(text);
        break;
    case FIELD_CHARS:
        if (text && strlen(text) < field->size)
            snprintf(address_of_member(field, target), field->size, "%s", text);
        break;
    case FIELD_MAYBE_LIST:
        member.maybe_list.known = json_is_array(value);
        __attribute__((fallthrough));
    case FIELD_LIST:
        json_array_foreach (value, index, item)
            if (json_is_string(item))
                strlist_add(&member.list, json_string_value(item));
        break;
    case FIELD_MAP:
        json_object_foreach (value, name, item)
            if (json_is_string(item) || json_is_null(item))
                strmap_add(&member.map, name, json_string_value(item));
        break;
    case FIELD_OBJECT:
        read_nested(field, variant, value, &member.objects);
        break;
    case FIELD_OBJECTS:
        json_array_foreach (value, index, item)
            read_nested(field, variant, item, &member.objects);
        break;
    default:
        schema_read(field->fields, variant, object, address_of_member(field, target));
    }
    put(field, target, &member);
}

void schema_read(const struct field *fields, unsigned variant, const json_t *object, void *target)
{
    for (const struct field *field = fields; field->name; field++) {
        if (field->type == FIELD_UNKNOWN)
            put(field, target,
                &(union member){.unknown = unknown_members(fields, variant, (json_t *)object)});
        else if (field_is_in(field, variant))
            read_member(field, variant, object, target);
    }
}

static bool check_number(const struct field *field, bool is_number, int64_t number,
                         struct error *error)
{
    return (is_number && number >= field->least && number <= field->most) ||
           error_set(error, "expected a whole number from %" PRId64 " to %" PRId64, field->least,
                     field->most);
}

static bool check_text(const struct field *field, const char *text, struct error *error)
{
    if (!text)
        return error_set(error, "expected a string");
    return !field->check || field->check(text, error);
}

static bool check_count(const struct field *field, size_t count, struct error *error)
{
    return count <= (size_t)field->most ||
           error_set(error, "more than %" PRId64 " items", field->most);
}

static bool check_json(const struct field *field, json_t *value, struct error *error)
{
    switch (field->type) {
    case FIELD_FLAG:
    case FIELD_MAYBE_FLAG:
        return json_is_boolean(value) || error_set(error, "expected true or false");
    case FIELD_NUMBER:
    case FIELD_MAYBE_NUMBER:
        return check_number(field, json_is_integer(value), json_integer_value(value), error);
    case FIELD_LIST:
        if (!json_is_array(value))
            return error_set(error, "expected a list of strings");
        break;
    case FIELD_MAP:
        if (!json_is_object(value))
            return error_set(error, "expected an object of strings");
        break;
    default:
        return check_text(field, json_string_value(value), error);
    }
    bool ok = check_count(field, json_array_size(value) + json_object_size(value), error);
    for (size_t i = 0; ok && i < json_array_size(value); i++)
        ok = check_text(field, json_string_value(json_array_get(value, i)), error);
    for (void *at = json_object_iter(value); ok && at; at = json_object_iter_next(value, at))
        ok = check_text(field, json_string_value(json_object_iter_value(at)), error);
    return ok;
}

static bool refuse_unknown(const char *name, const char *what, struct error *error)
{
    return error_set(error, "this listener does not know \"%.60s\" in %s", name, what);
}

static bool refuse_missing(const char *name, const char *what, struct error *error)
{
    return error_set(error, "%s needs \"%s\"", what, name);
}

bool schema_read_strictly(const struct field *fields, unsigned variant, const json_t *object,
                          void *target, const char *what, struct error *error)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        const struct field *field = find(fields, variant, name);
        if (!field)
            return refuse_unknown(name, what, error);
        if (!check_json(field, value, error))
            return error_set(error, "%s: %s", name, error->text);
    }
    for (const struct field *field = fields; field->name; field++)
        if ((field->required & variant) && !json_object_get(object, field->name))
            return refuse_missing(field->name, what, error);
    schema_read(fields, variant, object, target);
    return true;
}

static bool check_member(const struct field *field, const void *source, struct error *error)
{
    union member member = get(field, source);
    bool ok = true;
    switch (field->type) {
    case FIELD_NUMBER:
        return check_number(field, true, member.number, error);
    case FIELD_MAYBE_NUMBER:
        return check_number(field, true, member.maybe.value, error);
    case FIELD_TEXT:
        return check_text(field, member.text, error);
    case FIELD_CHARS:
        return check_text(field, address_of_member(field, source), error);
    case FIELD_LIST:
        for (size_t i = 0; ok && i < member.list.count; i++)
            ok = check_text(field, member.list.items[i], error);
        return ok && check_count(field, member.list.count, error);
    case FIELD_MAP:
        for (size_t i = 0; ok && i < member.map.count; i++)
            ok = check_text(field, member.map.items[i].value, error);
        return ok && check_count(field, member.map.count, error);
    default:
        return true;
    }
}

bool schema_check(const struct field *fields, unsigned variant, const void *source,
                  const char *what, struct error *error)
{
    for (const struct field *field = fields; field->name; field++) {
        bool present = field_is_present(field, source);
        if (!present && (field->required & variant))
            return refuse_missing(field->name, what, error);
        if (present && !field_is_in(field, variant))
            return refuse_unknown(field->name, what, error);
        if (present && !check_member(field, source, error))
            return error_set(error, "%s: %s", field->name, error->text);
    }
    return true;
}

static json_t *text_to_json(const char *text)
{
    return text ? wire_string(text, strlen(text)) : json_null();
}

static json_t *nested_to_json(const struct field *field, unsigned variant, const char *nested)
{
    json_t *object = json_object();
    if (nested)
        schema_write(field->fields, variant, nested, object);
    return object;
}

static json_t *member_to_json(const struct field *field, unsigned variant, const void *source)
{
    union member member = get(field, source);
    json_t *value = NULL;
    switch (field->type) {
    case FIELD_FLAG:
        return json_boolean(member.flag);
    case FIELD_MAYBE_FLAG:
        return json_boolean(member.choice == MAYBE_TRUE);
    case FIELD_NUMBER:
        return json_integer(member.number);
    case FIELD_MAYBE_NUMBER:
        return member.maybe.known ? json_integer(member.maybe.value) : json_null();
    case FIELD_CHOICE:
        return text_to_json(field->names[member.choice]);
    case FIELD_TEXT:
        return text_to_json(member.text ? member.text : "");
    case FIELD_CHARS:
        return text_to_json(address_of_member(field, source));
    case FIELD_LIST:
    case FIELD_MAYBE_LIST:
        value = json_array();
        for (size_t i = 0; i < member.list.count; i++)
            json_array_append_new(value, text_to_json(member.list.items[i]));
        return value;
    case FIELD_MAP:
        value = json_object();
        for (size_t i = 0; i < member.map.count; i++)
            json_object_set_new(value, member.map.items[i].name,
                                text_to_json(member.map.items[i].value));
        return value;
    case FIELD_OBJECT:
        return nested_to_json(field, variant, member.objects.items);
    default:
        value = json_array();
        for (size_t i = 0; i < member.objects.count; i++)
            json_array_append_new(
                value, nested_to_json(field, variant, member.objects.items + i * field->size));
        return value;
    }
}

void schema_write(const struct field *fields, unsigned variant, const void *source, json_t *object)
{
    for (const struct field *field = fields; field->name; field++) {
        if (!field_is_in(field, variant))
            continue;
        if (field->type == FIELD_INLINE)
            schema_write(field->fields, variant, address_of_member(field, source), object);
        else if (field->type == FIELD_UNKNOWN)
            json_object_update_missing(object, get(field, source).unknown);
        else if ((field->required & variant) || field_is_present(field, source))
            json_object_set_new(object, field->name, member_to_json(field, variant, source));
    }
}

static struct objects copy_nested(const struct field *field, struct objects from)
{
    struct objects copy = {0};
    for (; copy.count < from.count; copy.count++) {
        copy.items = array_grow(copy.items, copy.count, field->size);
        size_t at = copy.count * field->size;
        schema_unshare(field->fields, memcpy(copy.items + at, from.items + at, field->size));
    }
    return copy;
}

void schema_unshare(const struct field *fields, void *copy)
{
    for (const struct field *field = fields; field->name; field++) {
        union member member = get(field, copy);
        if (field->type == FIELD_TEXT)
            member.text = xstrdup_or_null(member.text);
        else if (field->type == FIELD_LIST || field->type == FIELD_MAYBE_LIST)
            member.list = strlist_copy(&member.list);
        else if (field->type == FIELD_MAP)
            member.map = strmap_copy(&member.map);
        else if (field->type == FIELD_UNKNOWN)
            json_incref(member.unknown);
        else if (field->type == FIELD_INLINE)
            schema_unshare(field->fields, address_of_member(field, copy));
        else if (field->fields)
            member.objects = copy_nested(field, member.objects);
        put(field, copy, &member);
    }
}

void schema_free(const struct field *fields, void *target)
{
    for (const struct field *field = fields; field->name; field++) {
        union member member = get(field, target);
        if (field->type == FIELD_TEXT) {
            free(member.text);
        } else if (field->type == FIELD_LIST || field->type == FIELD_MAYBE_LIST) {
            strlist_free(&member.list);
        } else if (field->type == FIELD_MAP) {
            strmap_free(&member.map);
        } else if (field->type == FIELD_UNKNOWN) {
            json_decref(member.unknown);
        } else if (field->type == FIELD_INLINE) {
            schema_free(field->fields, address_of_member(field, target));
        } else if (field->fields) {
            for (size_t i = 0; i < member.objects.count; i++)
                schema_free(field->fields, member.objects.items + i * field->size);
            free(member.objects.items);
        }
    }
}
