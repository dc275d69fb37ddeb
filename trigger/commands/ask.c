/* ping, status, facts, actions, whoami and push-crl: requests that make no job on a node. */
#include <string.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "common/tls/crl.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/start.h"
#include "trigger/output/machine.h"

static int read_from_hosts(struct tool *tool, enum op op, const struct view *view)
{
    struct error error;
    if (!tool_select(tool, 0, &error))
        return tool_refuse(&error);
    struct request request = tool_request(tool, op);
    request.names = strlist_copy(&tool->options.given[FLAG_FACT]);
    return start_asking(tool, &request, view);
}

int command_ping(struct tool *tool)
{
    return read_from_hosts(tool, OP_PING, NULL);
}

int command_status(struct tool *tool)
{
    return read_from_hosts(tool, OP_STATUS, &view_status);
}

int command_facts(struct tool *tool)
{
    bool chosen = option_given(&tool->options, FLAG_FACT);
    return read_from_hosts(tool, OP_FACTS, chosen ? &view_chosen_facts : &view_all_facts);
}

int command_actions(struct tool *tool)
{
    return read_from_hosts(tool, OP_ACTIONS, &view_actions);
}

static void print_identity(const struct net_identity *identity, const char *file)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s\n", identity->name);
    if (*identity->role)
        buffer_printf(&text, "  role         %s\n", identity->role);
    buffer_printf(&text, "  certificate  %s\n  issued by    %s\n  serial       %s\n", file,
                  identity->issuer, identity->serial);
    buffer_printf(&text, "  %s      %s\n",
                  identity->cert_expires_at < clock_wall_ms() ? "EXPIRED" : "expires",
                  clock_date(identity->cert_expires_at).text);
    if (identity->crl_expires_at)
        buffer_printf(&text, "  CRL expires  %s\n", clock_date(identity->crl_expires_at).text);
    console_flush(OUTPUT_STDOUT, &text);
}

int command_whoami(struct tool *tool)
{
    struct error error;
    if (tool_has_targets(tool, 0))
        return read_from_hosts(tool, OP_PING, &view_caller);
    if (!tool_connect(tool, &error))
        return tool_refuse(&error);
    const struct net_identity *identity = net_identity(tool->fleet.net);
    if (!option_given(&tool->options, FLAG_JSON)) {
        print_identity(identity, tool->config.tls.cert);
        return STATUS_GOOD;
    }
    json_t *line = json_pack("{s:s}", "type", "identity");
    wire_set_text(line, "name", identity->name);
    wire_set_text(line, "role", *identity->role ? identity->role : NULL);
    wire_set_text(line, "certificate", tool->config.tls.cert);
    wire_set_text(line, "issuer", identity->issuer);
    wire_set_text(line, "serial", identity->serial);
    wire_set_number(line, "cert_expires_at", identity->cert_expires_at);
    if (identity->crl_expires_at)
        wire_set_number(line, "crl_expires_at", identity->crl_expires_at);
    machine_print(line);
    return STATUS_GOOD;
}

static bool read_crl(const char *path, struct buffer *bytes, struct error *error)
{
    if (!file_read(path, WIRE_CRL_MAX, bytes, error))
        return false;
    if (!bytes->length)
        return error_set(error, "%s is empty", path);
    /* The CA's key lies beside its CRL, so tab completion can easily pick it. */
    static const char secret[] = "PRIVATE KEY-----";
    if (memmem(bytes->data, bytes->length, secret, strlen(secret)))
        return error_set(error, "%s holds a private key, and was sent to nobody", path);
    /* Whose list it is, and whether it is newer, each node judges by its own CAs. */
    struct crl_set lists = {0};
    bool ok = crl_set_add(&lists, path, bytes->data, bytes->length, error);
    crl_set_free(&lists);
    return ok || error_set(error, "%s cannot be read as a CRL: %s", path, error->text);
}

int push_crl(struct tool *tool, struct request *request, const char *path)
{
    struct error error;
    struct buffer bytes = {0};
    if (!read_crl(path, &bytes, &error)) {
        buffer_free(&bytes);
        request_free(request);
        return tool_refuse(&error);
    }
    struct buffer lines = {0};
    for (size_t at = 0; at < bytes.length; at += WIRE_CHUNK_MAX) {
        size_t left = bytes.length - at;
        json_t *line = json_object();
        wire_set_bytes(line, bytes.data + at, left < WIRE_CHUNK_MAX ? left : WIRE_CHUNK_MAX);
        wire_format(&lines, line);
        json_decref(line);
    }
    request->size = (int64_t)bytes.length;
    buffer_free(&bytes);
    int status = start_upload(tool, request, path, &lines);
    buffer_free(&lines);
    return status;
}

int command_push_crl(struct tool *tool)
{
    struct error error;
    if (!tool_select(tool, 1, &error))
        return tool_refuse(&error);
    struct request request = tool_request(tool, OP_CRL);
    return push_crl(tool, &request, tool->options.words.items[0]);
}
