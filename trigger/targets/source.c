#include "trigger/targets/source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/program.h"
#include "trigger/targets/variables.h"

/* Directories inside directories. The limit ends a loop of symbolic links. */
#define NESTING_MAX 8

/* What editors, packages and Ansible leave beside the files of an inventory. */
static const char *const ignored[] = {
    "*~",      "#*#",       "*.bak",      "*.orig",       "*.old",       "*.swp",   "*.dpkg-*",
    "*.rpm*",  "*.cfg",     "*.md",       "*.rst",        "*.txt",       "*.retry", "*.pyc",
    "README*", "host_vars", "group_vars", "vars_plugins", "__pycache__",
};

struct listing {
    struct inventory *inventory;
    uint32_t group;
};

struct loader {
    struct inventory *inventory;
    int64_t timeout_ms;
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

/* Judged by the first line that says anything: "---" or "all:". */
static bool is_yaml(const char *text)
{
    while (*(text += strspn(text, " \t\n")) == '#')
        text += strcspn(text, "\n");
    const char *end = text + strspn(text, TEXT_ALNUM "_");
    return text_starts(text, "---") || (end > text && *end == ':' && strchr(" \t\n", end[1]));
}

static bool is_json(const char *text)
{
    text += strspn(text, " \t\n");
    return *text == '{' || (*text == '[' && strspn(text + 1 + strspn(text + 1, " \t\n"), "\"{]"));
}

static bool parse_text(struct inventory *inventory, struct textfile *file, const char *group,
                       struct error *error)
{
    if (is_json(file->text))
        return ansible_read_json(inventory, file, error);
    if (is_yaml(file->text))
        return error_set(error,
                         "%s: YAML is not read; use what \"ansible-inventory --list\" prints",
                         file->name);
    if (text_ends(file->name, ".ini") || ansible_is_ini(file))
        return ansible_read_ini(inventory, file, error);
    struct listing listing = {inventory,
                              group ? inventory_declare_group(inventory, group) : GROUP_ALL};
    return hostlist_read(file, add_listed, &listing, error);
}

bool source_parse(struct inventory *inventory, const char *name, const char *group,
                  const char *bytes, size_t length, struct error *error)
{
    struct textfile file;
    if (!textfile_from(&file, name, bytes, length, error))
        return false;
    bool ok = parse_text(inventory, &file, group, error);
    textfile_close(&file);
    return ok;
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

static bool load_file(const struct loader *loader, const char *path, const struct stat *status,
                      const char *group, struct error *error)
{
    struct buffer bytes = {0};
    bool ok;
    if (!S_ISREG(status->st_mode) || !is_program(path))
        ok = file_read(path, TEXTFILE_SIZE_MAX, &bytes, error);
    else if (access(path, X_OK) != 0)
        ok = error_set(error, "%s is a program but is not executable; use chmod +x", path);
    else
        ok = program_list(path, loader->timeout_ms, &bytes, error);
    ok = ok &&
         source_parse(loader->inventory, path, group, buffer_text(&bytes), bytes.length, error);
    buffer_free(&bytes);
    return ok;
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
        ok = inventory_add_name(inventory, certname, PORT_IS_OURS, &host, error) &&
             inventory_add_members(inventory, GROUP_ALL, &host, error);
    /* The domain completes a short name, but cannot change its certificate. */
    if (ok && host.count && !strchr(certname, '.'))
        variables_set_on_hosts(inventory, &host, &(struct assignment){"certname", certname, path});
    free(host.items);
    free(certname);
    return ok;
}

static bool is_ignored(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        if (text_glob(ignored[i], name, false))
            return true;
    return !text_is_plain(name);
}

static bool load(struct loader loader, const char *path, const char *group, struct error *error);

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
        if (text_ends(name, ".pem"))
            ok = add_certificate(loader.inventory, inner, name, error);
        else if (!is_ignored(name))
            ok = load(loader, inner, name, error);
        free(inner);
    }
    strlist_free(&names);
    return ok;
}

static bool load(struct loader loader, const char *path, const char *group, struct error *error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_errno(error, "cannot read the inventory %s", path);
    if (S_ISDIR(status.st_mode))
        return load_directory(loader, path, error);
    /* A pipe is read when it is named, as by -i <(command). One in a directory might block. */
    if (loader.nesting && !S_ISREG(status.st_mode))
        return true;
    return load_file(&loader, path, &status, group, error);
}

bool source_load(struct inventory *inventory, const char *path, int64_t timeout_ms,
                 struct error *error)
{
    return load((struct loader){inventory, timeout_ms, 0}, path, NULL, error);
}
