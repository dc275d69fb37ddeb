#include "trigger/history/header.h"

#include <string.h>

#include "common/protocol/wire.h"

#define MEMBER(name) #name, FIELD(struct header, name)

/* The request is apart, as its members depend on its own op. */
static const struct field header_fields[] = {
    {"v", FIELD(struct header, version), .type = FIELD_NUMBER},
    {MEMBER(job), .type = FIELD_CHARS},
    {MEMBER(created_at), .type = FIELD_NUMBER},
    {MEMBER(boot_id), .type = FIELD_TEXT},
    {MEMBER(command), .type = FIELD_TEXT},
    {MEMBER(flags), FIELD_MAP, .required = VARIANT_ALL},
    {MEMBER(preview), .type = FIELD_CHARS},
    {MEMBER(with_command), .type = FIELD_FLAG},
    {MEMBER(from_hook), .type = FIELD_FLAG},
    {MEMBER(directory), .type = FIELD_TEXT},
    {MEMBER(file), .type = FIELD_TEXT},
    {MEMBER(targets), .type = FIELD_TEXT},
    {"hosts", FIELD(struct header, host_count), .type = FIELD_NUMBER},
    {0},
};

bool header_read(struct header *header, const json_t *line)
{
    const json_t *request = json_object_get(line, "request");
    *header = (struct header){0};
    schema_read(header_fields, VARIANT_ALL, line, header);
    schema_read(request_fields, VARIANT_ALL, request, &header->request);
    /* It names a file. */
    return wire_text(request, "op") &&
           (!header->preview.text[0] || jobid_parse(header->preview.text, &(struct jobid){0}));
}

void header_format(struct buffer *out, const struct header *header)
{
    json_t *request = json_pack("{s:i}", "v", WIRE_VERSION);
    json_t *line = json_object();
    schema_write(request_fields, VARIANT(header->request.op), &header->request, request);
    schema_write(header_fields, VARIANT_ALL, header, line);
    json_object_set_new(line, "request", request);
    wire_format(out, line);
    json_decref(line);
}

bool header_is_from(const struct header *header, const char *command)
{
    return header->command && strcmp(header->command, command) == 0;
}

void header_free(struct header *header)
{
    schema_free(header_fields, header);
    request_free(&header->request);
    *header = (struct header){0};
}
