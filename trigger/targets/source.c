#include "trigger/targets/source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "trigger/targets/detect.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/groups.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/program.h"
#include "trigger/targets/source_cache.h"
#include "trigger/targets/variables.h"

/* Directories inside directories. The limit ends a loop of symbolic links. */
#define NESTING_MAX 8
#define KEY_SIZE_MAX ((size_t)64 << 10)

/* What editors, packages and Ansible leave beside the files of an inventory. */
static const char *const ignored[] = {
    "*~",        "#*#",        "*.bak",        "*.orig",      "*.old",
    "*.swp",     "*.dpkg-*",   "*.rpm*",       "*.cfg",       "*.md",
    "*.rst",     "*.txt",      "*.retry",      "*.pyc",       "README*",
    "host_vars", "group_vars", "vars_plugins", "__pycache__", "*.yaml.example",
};

struct listing {
    struct inventory *inventory;
    uint32_t group;
};

struct loader {
    struct inventory *inventory;
    const struct source_settings *settings;
    struct format_prefix prefix;
    const char *group; /* that the hosts of a plain list join; or NULL */
    int nesting;
};

static bool add_listed(const char *word, void *context, struct error *error)
{
    const struct listing *listing = context;
    struct ids hosts = {0};
    bool ok = inventory_add_pattern(listing->inventory, word, PORT_IS_OURS, &hosts, error) &&
              inventory_add_members(listing->inventory, listing->group, &hosts, error);
    free(hosts.items);
    return ok;
}

static bool read_list(const struct loader *loader, struct textfile *file, struct error *error)
{
    struct inventory *inventory = loader->inventory;
    uint32_t group = loader->group ? inventory_declare_group(inventory, loader->group) : GROUP_ALL;
    return hostlist_read(file, add_listed, &(struct listing){inventory, group}, error);
}

static bool has_clustershell_name(const char *path)
{
    return strcmp(basename(path), "groups") == 0 || strcmp(basename(path), "local.cfg") == 0;
}

static bool is_surely_clustershell(const struct loader *loader, const char *path)
{
    return loader->prefix.format || has_clustershell_name(path) || strstr(path, "groups.d/");
}

static bool read_yaml(const struct loader *loader, const struct textfile *file, enum format format,
                      struct error *error)
{
    struct yamlfile yaml;
    if (!yamlfile_open(&yaml, loader->inventory, file, error))
        return false;
    bool ok =
        format == FORMAT_ANSIBLE_YAML || (format == FORMAT_YAML && ansible_is_yaml(&yaml))
            ? ansible_read_yaml(&yaml, error)
            : clustershell_read_yaml(&yaml, is_surely_clustershell(loader, file->name), error);
    yamlfile_close(&yaml);
    return ok;
}

static bool read_text(const struct loader *loader, struct textfile *file, struct error *error)
{
    struct inventory *inventory = loader->inventory;
    const struct format_prefix *prefix = &loader->prefix;
    enum format format = prefix->format;
    if (!format && !detect_format(file, &format, error))
        return false;
    switch (format) {
    case FORMAT_INI:
        return ansible_read_ini(inventory, file, error);
    case FORMAT_JSON:
        return ansible_read_json(inventory, file, error);
    case FORMAT_GENDERS:
        return genders_read(inventory, file, error);
    case FORMAT_CSV:
        return spreadsheet_read(inventory, file, *prefix->column ? prefix->column : NULL, error);
    case FORMAT_YAML:
    case FORMAT_ANSIBLE_YAML:
        return read_yaml(loader, file, format, error);
    case FORMAT_CLUSTERSHELL:
        if (detect_is_nested(file))
            return read_yaml(loader, file, format, error);
        return clustershell_read_flat(inventory, file, is_surely_clustershell(loader, file->name),
                                      error);
    default:
        return read_list(loader, file, error);
    }
}

static bool parse(const struct loader *loader, const char *path, const char *bytes, size_t length,
                  struct error *error)
{
    struct textfile file;
    if (!textfile_from(&file, path, bytes, length, error))
        return false;
    bool ok = read_text(loader, &file, error);
    textfile_close(&file);
    return ok;
}

bool source_parse(struct inventory *inventory, const char *source, const char *bytes, size_t length,
                  struct error *error)
{
    struct loader loader = {.inventory = inventory, .prefix = detect_prefix(source)};
    return parse(&loader, source + loader.prefix.length, bytes, length, error);
}

/* The mode does not tell: every file on a Windows share is executable. */
static bool is_program(const char *path)
{
    char start[5] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return access(path, X_OK) == 0;
    bool got = read(fd, start, sizeof start - 1) > 0;
    close(fd);
    return got && (text_starts(start, "#!/") || text_starts(start, "#! /") ||
                   text_starts(start, "\177ELF"));
}

/* On a scratch inventory, so that half of a bad answer is not mixed with the saved one. */
static bool check_answer(struct loader loader, const char *path, const struct buffer *output,
                         struct error *error)
{
    struct inventory scratch;
    bool ok = inventory_init(&scratch, loader.inventory->domain, 0, error);
    loader.inventory = &scratch;
    ok = ok && parse(&loader, path, buffer_text(output), output->length, error);
    inventory_free(&scratch);
    return ok;
}

static bool ask_program(const struct loader *loader, const char *path,
                        const struct cached_output *saved, struct buffer *output,
                        struct error *error)
{
    const struct source_settings *settings = loader->settings;
    const char *arguments[] = {path, "--list", NULL};
    if (!program_run(arguments, saved ? settings->patience_ms : settings->timeout_ms, output,
                     error))
        return error_set(error, "the inventory source %s", error->text);
    bool is_known = saved && saved->text.length == output->length &&
                    memcmp(buffer_text(&saved->text), buffer_text(output), output->length) == 0;
    if (!is_known && !check_answer(*loader, path, output, error))
        return false;
    source_cache_save(settings->state_dir, path, output);
    return true;
}

static bool load_program(const struct loader *loader, const char *path, const struct stat *status,
                         struct error *error)
{
    struct inventory *inventory = loader->inventory;
    struct cached_output saved;
    struct buffer output = {0};
    const struct buffer *text = &saved.text;
    bool has_saved = source_cache_load(loader->settings->state_dir, path, &saved);
    int64_t age_ms = clock_wall_ms() - saved.saved_at;
    bool is_fresh =
        has_saved && age_ms >= 0 && age_ms < loader->settings->cache_ms &&
        status->st_mtim.tv_sec * SECOND_MS + status->st_mtim.tv_nsec / 1000000 <= saved.saved_at;
    if (is_fresh)
        text = &saved.text;
    else if (ask_program(loader, path, has_saved ? &saved : NULL, &output, error))
        text = &output;
    else if (has_saved)
        strlist_take(&inventory->stale,
                     xasprintf("%s; using its last good answer, which is %s old", error->text,
                               units_span(age_ms > SECOND_MS ? age_ms : SECOND_MS).text));
    else
        strlist_add(&inventory->missing, error->text);
    bool ok = !text->length || parse(loader, path, text->data, text->length, error);
    buffer_free(&saved.text);
    buffer_free(&output);
    return ok;
}

static bool load_file(const struct loader *loader, const char *path, const struct stat *status,
                      struct error *error)
{
    if (S_ISREG(status->st_mode) && is_program(path))
        return access(path, X_OK) == 0
                   ? load_program(loader, path, status, error)
                   : error_set(error, "%s is a program but is not executable; use chmod +x", path);
    struct buffer bytes = {0};
    bool ok = file_read(path, TEXTFILE_SIZE_MAX, &bytes, error) &&
              parse(loader, path, buffer_text(&bytes), bytes.length, error);
    buffer_free(&bytes);
    return ok;
}

/* One for SSH is often kept beside an Ansible inventory. */
static bool is_private_key(const char *path)
{
    struct buffer text = {0};
    struct error unused;
    bool is_key = file_read_regular(path, KEY_SIZE_MAX, &text, &unused) &&
                  strstr(buffer_text(&text), "PRIVATE KEY-----");
    buffer_free(&text);
    return is_key;
}

/* A CA signs people too. One whose name cannot be a host's, like alice@example.com, is left out. */
static bool add_certificate(struct inventory *inventory, const char *path, const char *file_name,
                            struct error *error)
{
    char *certname = xstrndup(file_name, strlen(file_name) - strlen(".pem"));
    struct ids host = {0};
    struct hostname name;
    bool ok = true;
    if (hostname_parse(certname, NULL, &name, error) && !name.port)
        ok = variables_add_certname(inventory, certname, path, &host, error) &&
             inventory_add_members(inventory, GROUP_ALL, &host, error);
    free(host.items);
    free(certname);
    return ok;
}

static bool is_ignored(const char *name)
{
    if (has_clustershell_name(name))
        return false;
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        if (text_glob(ignored[i], name, false))
            return true;
    return !text_is_plain(name);
}

static bool load(struct loader loader, const char *path, struct error *error);

static bool load_directory(struct loader loader, const char *path, struct error *error)
{
    if (++loader.nesting > NESTING_MAX)
        return error_set(error, "%s: more than %d directories deep", path, NESTING_MAX);
    struct strlist names = {0};
    bool ok = directory_list(path, &names, error);
    if (ok && strlist_has(&names, "ca_crt.pem"))
        ok = error_set(error, "%s is the CA's own directory; name its \"signed\" directory", path);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i];
        char *inner = xasprintf("%s%s%s", path, text_ends(path, "/") ? "" : "/", name);
        loader.group = name;
        if (text_ends(name, ".pem"))
            ok = is_private_key(inner) || add_certificate(loader.inventory, inner, name, error);
        else if (!is_ignored(name))
            ok = load(loader, inner, error);
        free(inner);
    }
    strlist_free(&names);
    return ok;
}

static bool load(struct loader loader, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_errno(error, "cannot read the inventory %s", path);
    if (S_ISDIR(status.st_mode))
        return load_directory(loader, path, error);
    /* A pipe is read when it is named, as by -i <(command). One in a directory might block. */
    if (loader.nesting && !S_ISREG(status.st_mode))
        return true;
    return load_file(&loader, path, &status, error);
}

bool source_load(struct inventory *inventory, const char *source,
                 const struct source_settings *settings, struct error *error)
{
    struct loader loader = {inventory, settings, .prefix = detect_prefix(source)};
    /* A shell does not expand the ~ in csv:~/hosts. */
    const char *written = source + loader.prefix.length;
    char *path = text_starts(written, "~/") ? path_beside(".", written) : xstrdup(written);
    bool ok = load(loader, path, error);
    free(path);
    return ok;
}

bool source_finish(struct inventory *inventory, struct error *error)
{
    /* With a source missing no group can be used, and references to its groups are no mistake. */
    if (!inventory->missing.count &&
        (!clustershell_evaluate(inventory, error) || !groups_check_declared(inventory, error)))
        return false;
    return groups_resolve(inventory, error);
}
