/*
 * See puppet.h. puppet.conf is read by Puppet's rules, not by ours: there are no trailing comments,
 * the first of two settings wins, and what rouse has no use for is not looked at.
 */
#include "common/config/puppet.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/textfile.h"

#define WORD TEXT_ALNUM "_"
#define EXPANSIONS_MAX 256

const struct setting puppet_settings_table[] = {
    {"program", offsetof(struct puppet_settings, program), .type = SETTING_PATH},
    {"confdir", offsetof(struct puppet_settings, confdir), .type = SETTING_PATH},
    {0},
};

static const char *const programs[] = {
    "/opt/puppetlabs/bin/puppet",
    "/usr/local/sbin/puppet",
    "/usr/local/bin/puppet",
    "/usr/sbin/puppet",
    "/usr/bin/puppet",
    "/sbin/puppet",
    "/bin/puppet",
};

enum layout {
    DEBIAN_SYSTEM,
    DEBIAN_USER,
    VENDOR_SYSTEM, /* OpenVox keeps the vendor's paths */
    VENDOR_USER,
    LAYOUT_COUNT,
};

/* One value stands for all layouts. */
static const struct {
    const char *name;
    const char *values[LAYOUT_COUNT];
} defaults[] = {
    {"confdir",
     {"/etc/puppet", "~/.puppet/etc", "/etc/puppetlabs/puppet", "~/.puppetlabs/etc/puppet"}},
    {"codedir",
     {"/etc/puppet/code", "~/.puppet/code", "/etc/puppetlabs/code", "~/.puppetlabs/etc/code"}},
    {"vardir",
     {"/var/cache/puppet", "~/.puppet/cache", "/opt/puppetlabs/puppet/cache",
      "~/.puppetlabs/opt/puppet/cache"}},
    {"publicdir",
     {"/var/cache/puppet/public", "~/.puppet/cache/public", "/opt/puppetlabs/puppet/public",
      "~/.puppetlabs/opt/puppet/public"}},
    {"rundir",
     {"/run/puppet", "~/.puppet/var/run", "/var/run/puppetlabs", "~/.puppetlabs/var/run"}},
    {"logdir",
     {"/var/log/puppet", "~/.puppet/var/log", "/var/log/puppetlabs/puppet",
      "~/.puppetlabs/var/log"}},
    {"ssldir", {"/var/lib/puppet/ssl", "$confdir/ssl", "$confdir/ssl", "$confdir/ssl"}},
    {"name", {"agent"}},
    {"server", {"puppet"}},
    {"environment", {"production"}},
    {"statedir", {"$vardir/state"}},
    {"certdir", {"$ssldir/certs"}},
    {"privatekeydir", {"$ssldir/private_keys"}},
    {"hostcert", {"$certdir/$certname.pem"}},
    {"hostprivkey", {"$privatekeydir/$certname.pem"}},
    {"localcacert", {"$certdir/ca.pem"}},
    {"hostcrl", {"$ssldir/crl.pem"}},
    {"agent_catalog_run_lockfile", {"$statedir/agent_catalog_run.lock"}},
    {"agent_disabled_lockfile", {"$statedir/agent_disabled.lock"}},
    {"lastrunfile", {"$publicdir/last_run_summary.yaml"}},
    {"lastrunreport", {"$statedir/last_run_report.yaml"}},
};

/* Where a value came from. The higher wins. */
enum rank {
    RANK_IGNORED,
    RANK_DEFAULT,
    RANK_MAIN,
    RANK_AGENT,
    RANK_FORCED,
};

struct variable {
    struct variable *next;
    char *name;
    char *value;
    enum rank rank;
    int line;
};

struct variables {
    struct variable *first;
    const char *file;
};

static struct variable *find(const struct variables *variables, const char *name)
{
    struct variable *variable = variables->first;
    while (variable && strcmp(variable->name, name) != 0)
        variable = variable->next;
    return variable;
}

static void set(struct variables *variables, const char *name, const char *value, enum rank rank,
                int line)
{
    struct variable *variable = find(variables, name);
    if (rank <= (variable ? variable->rank : RANK_IGNORED))
        return;
    /* It hides the one that it overrules. */
    variable = xcalloc(1, sizeof *variable);
    *variable = (struct variable){variables->first, xstrdup(name), xstrdup(value), rank, line};
    variables->first = variable;
}

static void free_variables(struct variables *variables)
{
    for (struct variable *next; variables->first; variables->first = next) {
        next = variables->first->next;
        free(variables->first->name);
        free(variables->first->value);
        free(variables->first);
    }
}

/* Drops the quotes, and a file's "{owner = service, mode = 0640}". */
static char *bare_value(char *value)
{
    value += *value == '"' || *value == '\'';
    if (text_ends(value, "\"") || text_ends(value, "'"))
        value[strlen(value) - 1] = '\0';
    for (char *open = value; (open = strchr(open, '{')); open++) {
        char *close = strchr(open, '}');
        if (close && memchr(open, '=', (size_t)(close - open))) {
            memmove(open, close + 1, strlen(close + 1) + 1);
            break;
        }
    }
    return text_trim(value);
}

static bool read_line(struct variables *variables, char *line, int number, enum rank *rank)
{
    if (!*line || *line == '#')
        return true;
    if (*line == '[' && strcmp(line + 1 + strspn(line + 1, WORD), "]") == 0) {
        *rank = strcmp(line, "[main]") == 0    ? RANK_MAIN
                : strcmp(line, "[agent]") == 0 ? RANK_AGENT
                                               : RANK_IGNORED;
        return true;
    }
    char *equals = strchr(line, '=');
    if (!equals)
        return false;
    *equals = '\0';
    if (!text_made_of(text_trim(line), WORD))
        return false;
    set(variables, line, bare_value(text_trim(equals + 1)), *rank, number);
    return true;
}

static bool read_config(struct variables *variables, struct error *error)
{
    struct textfile file;
    if (!textfile_open_regular(&file, variables->file, error))
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    enum rank rank = RANK_MAIN;
    bool ok = true;
    for (char *line; ok && (line = textfile_next(&file));)
        ok = read_line(variables, line, file.line, &rank) ||
             error_at(error, file.name, file.line,
                      "expected \"[section]\", \"setting = value\" or a # comment");
    textfile_close(&file);
    return ok;
}

/* Replaces the first $name or ${name} in `text`, if any, and tells whether there was one. */
static bool expand_first(const struct variables *variables, char **text, char **unknown)
{
    for (const char *at = *text; (at = strchr(at, '$')); at++) {
        bool braced = at[1] == '{';
        const char *start = at + 1 + braced;
        size_t length = strspn(start, WORD);
        if (!length || (braced && start[length] != '}'))
            continue;
        char *name = xstrndup(start, length);
        const struct variable *variable = find(variables, name);
        if (!variable) {
            *unknown = name;
            return false;
        }
        free(name);
        char *expanded = xasprintf("%.*s%s%s", (int)(at - *text), *text, variable->value,
                                   start + length + braced);
        free(*text);
        *text = expanded;
        return true;
    }
    return false;
}

static bool expand(const struct variables *variables, const char *name, char **value,
                   struct error *error)
{
    const struct variable *variable = find(variables, name);
    char *unknown = NULL;
    int count = 0;
    *value = xstrdup(variable->value);
    while (count < EXPANSIONS_MAX && strlen(*value) < PATH_MAX &&
           expand_first(variables, value, &unknown))
        count++;
    bool ok = !unknown && count < EXPANSIONS_MAX && strlen(*value) < PATH_MAX;
    char *place = variable->line ? xasprintf("%s:%d", variables->file, variable->line)
                                 : xstrdup(variables->file);
    if (unknown)
        error_set(error, "%s: %s depends on $%s, which is not set there", place, name, unknown);
    else if (!ok)
        error_set(error, "%s: %s is too long, or depends on a setting that refers to itself", place,
                  name);
    free(place);
    free(unknown);
    return ok;
}

static bool expand_path(const struct variables *variables, const char *name, char **path,
                        struct error *error)
{
    if (!expand(variables, name, path, error))
        return false;
    /* The agent runs in the root directory. */
    char *absolute = path_beside("/puppet", *path);
    free(*path);
    *path = absolute;
    return true;
}

static int likeness(const char *certname, const char *host)
{
    size_t label = strcspn(host, ".");
    if (strncmp(certname, host, label) != 0 || (certname[label] && certname[label] != '.'))
        return 0;
    return !certname[label] ? 1 : strcmp(certname, host) == 0 ? 3 : 2;
}

/*
 * Puppet's default is the fully qualified name, which takes DNS. The certificate that the agent
 * was given shows what that was: the closest to the host name, and of those the newest.
 */
static void guess_certname(struct variables *variables)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    set(variables, "certname", text_lower(host), RANK_DEFAULT, 0);
    struct variable *certname = find(variables, "certname");
    struct strlist files = {0};
    struct error ignored;
    char *directory = NULL;
    if (certname->rank == RANK_DEFAULT && expand_path(variables, "certdir", &directory, &ignored))
        directory_list(directory, &files, &ignored);
    int best = 1;
    time_t newest = 0;
    for (size_t i = 0; i < files.count; i++) {
        char *name = files.items[i], *path = xasprintf("%s/%s", directory, name);
        struct stat status;
        bool usable = text_ends(name, ".pem") && stat(path, &status) == 0;
        free(path);
        if (!usable)
            continue;
        name[strlen(name) - strlen(".pem")] = '\0';
        int score = likeness(name, host);
        if (score < best || (score == best && status.st_mtime < newest))
            continue;
        best = score;
        newest = status.st_mtime;
        free(certname->value);
        certname->value = xstrdup(name);
    }
    strlist_free(&files);
    free(directory);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Before Puppet 7 there was no publicdir, and the summary was kept with the locks. */
static bool find_summary(struct variables *variables, char **summary, struct error *error)
{
    char *public = NULL, *state = NULL;
    bool ok = expand_path(variables, "lastrunfile", summary, error) &&
              expand_path(variables, "publicdir", &public, error) &&
              expand_path(variables, "statedir", &state, error);
    if (ok && find(variables, "lastrunfile")->rank == RANK_DEFAULT && !exists(public)) {
        char *old = xasprintf("%s/last_run_summary.yaml", state);
        bool is_old = exists(old);
        free(is_old ? *summary : old);
        *summary = is_old ? old : *summary;
    }
    free(public);
    free(state);
    return ok;
}

static void set_defaults(struct variables *variables, enum layout layout)
{
    /* Debian gives the system's certificates to the user who owns them, too. */
    const char *system_ssl = "/var/lib/puppet/ssl";
    struct stat status;
    if (layout == DEBIAN_USER && stat(system_ssl, &status) == 0 && status.st_uid == geteuid())
        set(variables, "ssldir", system_ssl, RANK_DEFAULT, 0);
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        const char *const *values = defaults[i].values;
        set(variables, defaults[i].name, values[layout] ? values[layout] : values[0], RANK_DEFAULT,
            0);
    }
}

static bool read_layout(struct puppet *puppet, enum layout layout, const char *confdir,
                        struct error *error)
{
    struct variables variables = {.file = "puppet.conf"};
    set_defaults(&variables, layout);
    char *given = confdir ? path_absolute(confdir) : NULL;
    if (given)
        set(&variables, "confdir", given, RANK_FORCED, 0);
    bool ok = expand_path(&variables, "confdir", &puppet->confdir, error);
    variables.file = puppet->config = xasprintf("%s/puppet.conf", puppet->confdir);
    ok = ok && read_config(&variables, error);
    guess_certname(&variables);
    ok = ok && expand(&variables, "certname", &puppet->certname, error) &&
         expand_path(&variables, "localcacert", &puppet->ca, error) &&
         expand_path(&variables, "hostcert", &puppet->cert, error) &&
         expand_path(&variables, "hostprivkey", &puppet->key, error) &&
         expand_path(&variables, "hostcrl", &puppet->crl, error) &&
         expand_path(&variables, "agent_catalog_run_lockfile", &puppet->run_lock, error) &&
         expand_path(&variables, "agent_disabled_lockfile", &puppet->disabled_lock, error) &&
         expand_path(&variables, "lastrunreport", &puppet->report, error) &&
         find_summary(&variables, &puppet->summary, error);
    free_variables(&variables);
    free(given);
    return ok;
}

static char *find_program(const char *configured)
{
    if (configured)
        return xstrdup(configured);
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (access(programs[i], X_OK) == 0)
            return xstrdup(programs[i]);
    return NULL;
}

/* A machine that changed packages keeps the other one's directories, so the program decides. */
static bool is_vendors(const char *program)
{
    char *real = program ? realpath(program, NULL) : NULL;
    bool vendors = real && text_starts(real, "/opt/puppetlabs/");
    bool debians = real && text_starts(real, "/usr/bin/") && exists("/etc/puppet");
    free(real);
    return vendors || (!debians && exists("/etc/puppetlabs/puppet"));
}

static void swap(char **a, char **b)
{
    char *first = *a;
    *a = *b;
    *b = first;
}

/* The locks stay the user's: those are what an agent that this user starts would take. */
static bool borrow_identity(struct puppet *puppet, enum layout layout, struct error *error)
{
    struct puppet system = {0};
    bool ok = read_layout(&system, layout, NULL, error);
    if (ok) {
        swap(&puppet->certname, &system.certname);
        swap(&puppet->ca, &system.ca);
        swap(&puppet->cert, &system.cert);
        swap(&puppet->key, &system.key);
        swap(&puppet->crl, &system.crl);
    }
    puppet_free(&system);
    return ok;
}

bool puppet_find(struct puppet *puppet, const struct puppet_settings *settings, struct error *error)
{
    *puppet = (struct puppet){.program = find_program(settings->program)};
    bool vendors = is_vendors(puppet->program);
    enum layout system = vendors ? VENDOR_SYSTEM : DEBIAN_SYSTEM;
    if (geteuid() == 0)
        return read_layout(puppet, system, settings->confdir, error);
    if (!read_layout(puppet, vendors ? VENDOR_USER : DEBIAN_USER, settings->confdir, error))
        return false;
    return settings->confdir || exists(puppet->ca) || borrow_identity(puppet, system, error);
}

void puppet_free(struct puppet *puppet)
{
    char *all[] = {puppet->program,  puppet->confdir,       puppet->config,  puppet->certname,
                   puppet->ca,       puppet->cert,          puppet->key,     puppet->crl,
                   puppet->run_lock, puppet->disabled_lock, puppet->summary, puppet->report};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        free(all[i]);
    *puppet = (struct puppet){0};
}
