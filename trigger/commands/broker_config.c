/* broker-config: prints a nats-server.conf (docs/broker.md). It works with 2.9 and later. */
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/broker/nats.h"
#include "common/broker/subject.h"
#include "trigger/commands/broker_members.h"
#include "trigger/commands/commands.h"
#include "trigger/process/console.h"

#define EVERYWHERE "0.0.0.0"
#define CLUSTER_PORT 6222
#define TLS_DIRECTORY "/etc/nats"
#define LEFT_OUT_SHOWN_MAX 20
/* Room for the admins, and for connections that are dead and not yet known to be. */
#define CONNECTIONS_PER_MEMBER 2
#define CONNECTIONS_MIN 65536

static void add_quoted(struct buffer *out, const char *text)
{
    buffer_add_char(out, '"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else
            buffer_printf(out, *at < ' ' ? "\\x%02x" : "%c", *at);
    buffer_add_char(out, '"');
}

/* `place` has been checked, and may be NULL. */
static void add_place(struct buffer *out, const char *scheme, const char *place, int port)
{
    char *host;
    struct error unused;
    address_split(place ? place : EVERYWHERE, &host, &port, &unused);
    buffer_printf(out, strchr(host, ':') ? "\"%s[%s]:%d\"\n" : "\"%s%s:%d\"\n", scheme, host, port);
    free(host);
}

static void add_tls_files(struct buffer *out, const char *indent, const struct options *options,
                          const char *stem, const char *ca_stem)
{
    const char *directory = option_text(options, FLAG_TLS_DIR);
    const char *const files[][3] = {
        {"cert_file", stem, "pem"}, {"key_file", stem, "key"}, {"ca_file", ca_stem, "pem"}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char *path =
            xasprintf("%s/%s.%s", directory ? directory : TLS_DIRECTORY, files[i][1], files[i][2]);
        buffer_printf(out, "%s%s: ", indent, files[i][0]);
        add_quoted(out, path);
        buffer_add_char(out, '\n');
        free(path);
    }
}

static void add_limits(struct buffer *out, const struct options *options, size_t member_count)
{
    size_t connections = CONNECTIONS_MIN;
    while (connections < CONNECTIONS_PER_MEMBER * member_count)
        connections *= 2;
    buffer_add_text(out, "listen: ");
    add_place(out, "", option_text(options, FLAG_LISTEN), BROKER_PORT);
    buffer_printf(out,
                  "max_connections: %zu\n"
                  "max_subscriptions: 65536\n"
                  "max_payload: %zu\n"
                  "max_pending: 256MB\n"
                  "ping_interval: \"60s\"\n"
                  "ping_max: 2\n",
                  connections, NATS_PAYLOAD_KEPT_MAX);
}

static void add_cluster(struct buffer *out, const struct options *options)
{
    const struct strlist *routes = &options->given[FLAG_ROUTE];
    buffer_add_text(
        out, "\n# Whoever can join the cluster gets every message. So cluster-ca.pem must be a CA\n"
             "# that signs for these servers alone, and never the one in ca.pem.\n"
             "cluster {\n  name: \"rouse\"\n  no_advertise: true\n  listen: ");
    add_place(out, "", option_text(options, FLAG_CLUSTER_LISTEN), CLUSTER_PORT);
    buffer_add_text(out, "  routes: [\n");
    for (size_t i = 0; i < routes->count; i++) {
        buffer_add_text(out, "    ");
        add_place(out, "nats://", routes->items[i], CLUSTER_PORT);
    }
    buffer_add_text(out, "  ]\n  tls {\n");
    add_tls_files(out, "    ", options, "cluster", "cluster-ca");
    buffer_add_text(out, "    verify: true\n    timeout: 20\n  }\n}\n");
}

static void add_tls(struct buffer *out, const struct options *options,
                    const struct members *members)
{
    buffer_add_text(out, "\ntls {\n");
    add_tls_files(out, "  ", options, "server", "ca");
    buffer_add_text(out, "  verify_and_map: true\n  timeout: 20\n"
                         "  # The server reads no CRL, so these are the keys that are in force.\n"
                         "  pinned_certs: [\n");
    for (size_t i = 0; i < members->count; i++)
        if (!members->items[i].is_impostor)
            buffer_printf(out, "    \"%s\"\n", members->items[i].key_hash);
    buffer_add_text(out, "  ]\n}\n");
}

static void allow(struct strlist *subjects, enum subject_kind kind, const char *node,
                  const char *admin)
{
    strlist_take(subjects, subject_format(kind, node, admin, 0));
}

/* Frees the subjects. They need no escaping. */
static void add_subjects(struct buffer *out, const char *verb, struct strlist *subjects)
{
    char *joined = strlist_join(subjects, "\", \"");
    buffer_printf(out, "%s: [\"%s\"]", verb, joined);
    free(joined);
    strlist_free(subjects);
}

static void add_user(struct buffer *out, const struct member *member)
{
    struct strlist publish = {0}, subscribe = {0};
    if (member->is_node) {
        allow(&publish, SUBJECT_TO_ADMIN, member->name, NULL);
        allow(&subscribe, SUBJECT_TO_NODE, member->name, NULL);
        allow(&subscribe, SUBJECT_ROLL_CALL, SUBJECT_EVERY_NODE, NULL);
    }
    if (member->is_admin) {
        allow(&publish, SUBJECT_TO_NODE, NULL, member->name);
        allow(&publish, SUBJECT_ROLL_CALL, SUBJECT_EVERY_NODE, member->name);
        allow(&subscribe, SUBJECT_TO_ADMIN, NULL, member->name);
    }
    buffer_add_text(out, "    {user: ");
    add_quoted(out, member->user);
    add_subjects(out, ", permissions: {publish", &publish);
    add_subjects(out, ", subscribe", &subscribe);
    buffer_add_text(out, "}}\n");
}

/* The certificates of one name, as around a renewal, make one user. Returns how many of what. */
static char *add_users(struct buffer *out, const struct members *members)
{
    size_t nodes = 0, admins = 0;
    buffer_add_text(out, "\nauthorization {\n  timeout: 20\n  users: [\n");
    for (size_t i = 0; i < members->count;) {
        struct member user = members->items[i];
        for (; i < members->count && strcmp(members->items[i].user, user.user) == 0; i++) {
            user.is_node |= members->items[i].is_node;
            user.is_admin |= members->items[i].is_admin;
            user.is_impostor &= members->items[i].is_impostor;
        }
        add_user(out, &user);
        nodes += user.is_node && !user.is_impostor;
        admins += user.is_admin && !user.is_impostor;
    }
    buffer_add_text(out, "  ]\n}\n");
    return xasprintf("nodes: %zu, admins: %zu", nodes, admins);
}

static void print_config(const struct options *options, const struct members *members)
{
    struct buffer out = {0};
    buffer_add_text(
        &out,
        "# Written by \"rouse broker-config\". Write it again, and have the server reload it,\n"
        "# whenever the CA signs or revokes a certificate.\n\n");
    add_limits(&out, options, members->count);
    if (option_given(options, FLAG_ROUTE))
        add_cluster(&out, options);
    add_tls(&out, options, members);
    char *counts = add_users(&out, members);
    console_flush(OUTPUT_STDOUT, &out);
    console_note("%s; left out as revoked: %zu, as expired: %zu, for other reasons: %zu", counts,
                 members->revoked_count, members->expired_count, members->left_out.count);
    free(counts);
}

int command_broker_config(struct tool *tool)
{
    const struct options *options = &tool->options;
    struct members members = {0};
    struct error error;
    bool ok = (options->words.count ||
               error_set(&error, "usage: rouse broker-config %s", options->command->usage)) &&
              (option_given(options, FLAG_ROUTE) || !option_given(options, FLAG_CLUSTER_LISTEN) ||
               error_set(&error, "--cluster-listen needs a --route for each server")) &&
              members_read(&members, &options->words, &options->given[FLAG_ADMIN], &error);
    for (size_t i = 0; i < members.left_out.count && i < LEFT_OUT_SHOWN_MAX; i++)
        console_note("warning: left out %s", members.left_out.items[i]);
    if (ok)
        print_config(options, &members);
    members_free(&members);
    return ok ? STATUS_GOOD : tool_refuse(&error);
}
