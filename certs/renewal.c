#include "certs/renewal.h"

#include <string.h>

#include "common/protocol/wire.h"

static bool is_revoked(const json_t *certificate)
{
    return strcmp(store_state_of(certificate), "revoked") == 0;
}

const json_t *renewal_previous(const struct store *store, const char *name)
{
    const json_t *previous = NULL;
    for (size_t i = 0; i < json_array_size(store->certificates); i++) {
        const json_t *entry = json_array_get(store->certificates, i);
        if (strcmp(wire_text(entry, "name"), name) == 0 &&
            (!previous || is_revoked(previous) || !is_revoked(entry)))
            previous = entry;
    }
    return previous;
}

struct renewal renewal_keep(const json_t *previous, const struct options *options)
{
    struct renewal kept = {0};
    /* A revoked name may now belong to someone else, who must not inherit its role. */
    if (!previous || !options->force || is_revoked(previous))
        return kept;
    if (!options->role && !options->no_role)
        kept.role = wire_text(previous, "role");
    if (options->alt_names.count || options->accept_sans)
        return kept;
    const json_t *alt_names = json_object_get(previous, "alt_names");
    for (size_t i = 0; i < json_array_size(alt_names); i++)
        strlist_add(&kept.alt_names, json_string_value(json_array_get(alt_names, i)));
    return kept;
}

void renewal_describe(struct buffer *report, const json_t *previous, const struct subject *subject)
{
    if (!previous)
        return;
    struct buffer kept = {0};
    struct buffer dropped = {0};
    const json_t *alt_names = json_object_get(previous, "alt_names");
    for (size_t i = 0; i < json_array_size(alt_names); i++) {
        const char *other = json_string_value(json_array_get(alt_names, i));
        if (strcmp(other, subject->name) != 0)
            buffer_printf(strlist_has(subject->alt_names, other) ? &kept : &dropped, " san=%s",
                          other);
    }
    const char *role = wire_text(previous, "role");
    if (role)
        buffer_printf(subject->role && strcmp(subject->role, role) == 0 ? &kept : &dropped,
                      " role=%s", role);
    if (!subject->server && strstr(wire_text(previous, "usage"), "node"))
        buffer_add_text(&dropped, " usage=node");
    if (!subject->client && strstr(wire_text(previous, "usage"), "admin"))
        buffer_add_text(&dropped, " usage=admin");
    if (kept.length)
        buffer_printf(report, "%s: keeps%s\n", subject->name, kept.data);
    if (dropped.length)
        buffer_printf(report, "%s: drops%s\n", subject->name, dropped.data);
    buffer_free(&kept);
    buffer_free(&dropped);
}
