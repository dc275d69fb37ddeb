#include "trigger/targets/yamlfile.h"

#include <stdlib.h>
#include <string.h>

static void start_parser(yaml_parser_t *parser, const struct textfile *file)
{
    if (!yaml_parser_initialize(parser))
        abort(); /* out of memory */
    yaml_parser_set_input_string(parser, (const unsigned char *)file->text, strlen(file->text));
}

/* libyaml's words do not point to a tab or a no-break space, and it may stop a line after one. */
static bool check_typing(const struct textfile *file, int stopped_at, struct error *error)
{
    const char *at = file->text;
    bool ok = true;
    for (int line = 1; ok && *at && line <= stopped_at; line++) {
        char *text = xstrndup(at, strcspn(at, "#\n"));
        if (line == stopped_at && text[strspn(text, " ")] == '\t')
            ok = error_at(error, file->name, line, "bad YAML: indent with spaces, not with tabs");
        else if (line >= stopped_at - 1 && !textfile_check_typing(text, error))
            ok = error_at(error, file->name, line, "bad YAML: %s", error->text);
        free(text);
        at += strcspn(at, "\n");
        at += *at == '\n';
    }
    return ok;
}

static bool report(const yaml_parser_t *parser, const struct textfile *file, struct error *error)
{
    int line = (int)parser->problem_mark.line + 1;
    /* A fault in the encoding comes with an offset instead. */
    for (size_t at = 0; parser->error == YAML_READER_ERROR && at < parser->problem_offset; at++)
        line += file->text[at] == '\n';
    return check_typing(file, line, error) &&
           error_at(error, file->name, line, "bad YAML: %s%s%s",
                    parser->problem ? parser->problem : "out of memory", parser->context ? " " : "",
                    parser->context ? parser->context : "");
}

/* Before loading, which takes quadratic time in the depth and stops after one document. */
static bool check_shape(const struct textfile *file, struct error *error)
{
    yaml_parser_t parser;
    start_parser(&parser, file);
    int depth = 0, documents = 0;
    bool ok = true;
    for (yaml_event_type_t type = YAML_NO_EVENT; ok && type != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            ok = report(&parser, file, error);
            break;
        }
        type = event.type;
        int line = (int)event.start_mark.line + 1;
        yaml_event_delete(&event);
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
        documents += type == YAML_DOCUMENT_START_EVENT;
        if (depth > YAMLFILE_DEPTH_MAX)
            ok = error_at(error, file->name, line, "more than %d levels deep", YAMLFILE_DEPTH_MAX);
        else if (documents > 1 && depth)
            ok = error_at(error, file->name, line, "a second YAML document; an inventory has one");
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool yamlfile_open(struct yamlfile *yaml, struct inventory *inventory, const struct textfile *file,
                   struct error *error)
{
    *yaml = (struct yamlfile){.inventory = inventory, .name = file->name};
    if (!check_shape(file, error))
        return false;
    yaml_parser_t parser;
    start_parser(&parser, file);
    bool ok = yaml_parser_load(&parser, &yaml->document) || report(&parser, file, error);
    yaml_parser_delete(&parser);
    if (ok) {
        yaml->root = yaml_document_get_root_node(&yaml->document);
        yaml->last_merge = xcalloc(yamlfile_node_count(yaml), sizeof *yaml->last_merge);
    }
    return ok;
}

void yamlfile_close(struct yamlfile *yaml)
{
    yaml_document_delete(&yaml->document);
    free(yaml->last_merge);
}

size_t yamlfile_node_count(const struct yamlfile *yaml)
{
    return (size_t)(yaml->document.nodes.top - yaml->document.nodes.start);
}

size_t yamlfile_node_number(const struct yamlfile *yaml, const yaml_node_t *node)
{
    return (size_t)(node - yaml->document.nodes.start);
}

int yamlfile_line(const yaml_node_t *node)
{
    return (int)node->start_mark.line + 1;
}

bool yamlfile_locate(const struct yamlfile *yaml, const yaml_node_t *node, struct error *error)
{
    return error_at(error, yaml->name, yamlfile_line(node), "%s", error->text);
}

static bool is_unquoted(const yaml_node_t *node, const char *text)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           strcmp((const char *)node->data.scalar.value, text) == 0;
}

bool yamlfile_is_null(const yaml_node_t *node)
{
    return !node || is_unquoted(node, "") || is_unquoted(node, "~") || is_unquoted(node, "null") ||
           is_unquoted(node, "Null") || is_unquoted(node, "NULL");
}

const char *yamlfile_text(const yaml_node_t *node)
{
    if (yamlfile_is_null(node))
        return "";
    if (node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    /* Cut at an escaped NUL, it would be another name. */
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

struct listing {
    struct yamlfile *yaml;
    struct yamlfile_pairs *pairs;
    struct index keys; /* numbered as `pairs` */
    int depth;         /* of merges */
};

static bool add_pairs(struct listing *listing, yaml_node_t *node, struct error *error);

/* `own` is where the pairs of this mapping start. Of its repeated keys the last counts. */
static bool add_pair(struct listing *listing, size_t own, yaml_node_t *key, yaml_node_t *value,
                     struct error *error)
{
    struct yamlfile_pairs *pairs = listing->pairs;
    struct yamlfile_pair pair = {yamlfile_text(key), key, value};
    if (!pair.key)
        return error_at(error, listing->yaml->name, yamlfile_line(key),
                        "a key must be text; quote one that starts with a bracket");
    if (!textfile_check_typing(pair.key, error))
        return yamlfile_locate(listing->yaml, key, error);
    uint32_t number = index_add(&listing->keys, pair.key);
    if (number == pairs->count) {
        *ARRAY_PUSH(pairs->items, pairs->count) = pair;
    } else if (number >= own) {
        inventory_warn(listing->yaml->inventory, "%s:%d: \"%.100s\" replaces the one on line %d",
                       listing->yaml->name, yamlfile_line(key), pair.key,
                       yamlfile_line(pairs->items[number].key_node));
        pairs->items[number] = pair;
    }
    return true;
}

static bool merge(struct listing *listing, yaml_node_t *node, struct error *error)
{
    if (node->type != YAML_SEQUENCE_NODE)
        return add_pairs(listing, node, error);
    for (int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
        if (!add_pairs(listing, yaml_document_get_node(&listing->yaml->document, *item), error))
            return false;
    return true;
}

/* A mapping's own keys come first, because a key that is there already is not merged in. */
static bool add_pairs(struct listing *listing, yaml_node_t *node, struct error *error)
{
    struct yamlfile *yaml = listing->yaml;
    if (yamlfile_is_null(node))
        return true;
    /* With a no-break space after its colon, a pair is read as text. */
    if (yamlfile_text(node) && !textfile_check_typing(yamlfile_text(node), error))
        return yamlfile_locate(yaml, node, error);
    if (node->type != YAML_MAPPING_NODE)
        return error_at(error, yaml->name, yamlfile_line(node),
                        "expected lines of \"name:\" here, not %s",
                        node->type == YAML_SEQUENCE_NODE ? "a list" : "text");
    yaml_node_pair_t *start = node->data.mapping.pairs.start, *end = node->data.mapping.pairs.top;
    size_t *last_merge = &yaml->last_merge[yamlfile_node_number(yaml, node)];
    bool is_repeat = *last_merge == yaml->merges;
    if (!inventory_count_mentions(yaml->inventory, is_repeat ? 1 : (size_t)(end - start), error))
        return yamlfile_locate(yaml, node, error);
    if (is_repeat)
        return true;
    *last_merge = yaml->merges;
    bool ok = ++listing->depth <= YAMLFILE_DEPTH_MAX ||
              error_at(error, yaml->name, yamlfile_line(node), "more than %d merges deep",
                       YAMLFILE_DEPTH_MAX);
    size_t own = listing->pairs->count;
    for (int merging = 0; merging <= 1; merging++) {
        for (yaml_node_pair_t *pair = start; ok && pair < end; pair++) {
            yaml_node_t *key = yaml_document_get_node(&yaml->document, pair->key);
            yaml_node_t *value = yaml_document_get_node(&yaml->document, pair->value);
            if (is_unquoted(key, "<<") == merging)
                ok = merging ? merge(listing, value, error)
                             : add_pair(listing, own, key, value, error);
        }
    }
    listing->depth--;
    return ok;
}

bool yamlfile_pairs(struct yamlfile *yaml, yaml_node_t *node, struct yamlfile_pairs *pairs,
                    struct error *error)
{
    struct listing listing = {.yaml = yaml, .pairs = pairs};
    *pairs = (struct yamlfile_pairs){0};
    yaml->merges++;
    bool ok = add_pairs(&listing, node, error);
    index_free(&listing.keys);
    return ok;
}
