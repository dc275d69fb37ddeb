/* See puppet.h: the layouts of the packages, and which of them this machine has. */
#include "common/config/puppet.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/config/puppet_conf.h"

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

/* A package's built-in directories, for root or for other users. */
struct layout {
    const char *confdir, *codedir, *vardir, *publicdir, *rundir, *logdir, *ssldir;
};

static const struct layout debian_system = {
    .confdir = "/etc/puppet",
    .codedir = "/etc/puppet/code",
    .vardir = "/var/cache/puppet",
    .publicdir = "/var/cache/puppet/public",
    .rundir = "/run/puppet",
    .logdir = "/var/log/puppet",
    .ssldir = "/var/lib/puppet/ssl",
};

static const struct layout debian_user = {
    .confdir = "~/.puppet/etc",
    .codedir = "~/.puppet/code",
    .vardir = "~/.puppet/cache",
    .publicdir = "~/.puppet/cache/public",
    .rundir = "~/.puppet/var/run",
    .logdir = "~/.puppet/var/log",
    .ssldir = "$confdir/ssl",
};

/* EPEL's too. For other users they keep the vendor's paths. */
static const struct layout fedora_system = {
    .confdir = "/etc/puppet",
    .codedir = "/etc/puppet/code",
    .vardir = "/var/lib/puppet",
    .publicdir = "/var/lib/puppet/public",
    .rundir = "/var/run/puppetlabs",
    .logdir = "/var/log/puppet",
    .ssldir = "$confdir/ssl",
};

/* OpenVox's too. */
static const struct layout vendor_system = {
    .confdir = "/etc/puppetlabs/puppet",
    .codedir = "/etc/puppetlabs/code",
    .vardir = "/opt/puppetlabs/puppet/cache",
    .publicdir = "/opt/puppetlabs/puppet/public",
    .rundir = "/var/run/puppetlabs",
    .logdir = "/var/log/puppetlabs/puppet",
    .ssldir = "$confdir/ssl",
};

static const struct layout vendor_user = {
    .confdir = "~/.puppetlabs/etc/puppet",
    .codedir = "~/.puppetlabs/etc/code",
    .vardir = "~/.puppetlabs/opt/puppet/cache",
    .publicdir = "~/.puppetlabs/opt/puppet/public",
    .rundir = "~/.puppetlabs/var/run",
    .logdir = "~/.puppetlabs/var/log",
    .ssldir = "$confdir/ssl",
};

/* The same in every layout. */
static const char *const defaults[][2] = {
    {"name", "agent"},
    {"server", "puppet"},
    {"environment", "production"},
    {"certificate_revocation", "chain"},
    {"noop", "false"},
    {"statedir", "$vardir/state"},
    {"statefile", "$statedir/state.yaml"},
    {"certdir", "$ssldir/certs"},
    {"privatekeydir", "$ssldir/private_keys"},
    {"hostcert", "$certdir/$certname.pem"},
    {"hostprivkey", "$privatekeydir/$certname.pem"},
    {"localcacert", "$certdir/ca.pem"},
    {"hostcrl", "$ssldir/crl.pem"},
    {"agent_catalog_run_lockfile", "$statedir/agent_catalog_run.lock"},
    {"agent_disabled_lockfile", "$statedir/agent_disabled.lock"},
    {"lastrunfile", "$publicdir/last_run_summary.yaml"},
    {"lastrunreport", "$statedir/last_run_report.yaml"},
};

static int closeness(const char *certname, const char *host)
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
static void guess_certname(struct puppet_conf *conf)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    puppet_conf_set(conf, "certname", text_lower(host), RANK_DEFAULT, 0);
    struct puppet_value *certname = puppet_conf_find(conf, "certname");
    struct strlist files = {0};
    struct error ignored;
    char *directory = NULL;
    if (certname->rank == RANK_DEFAULT && puppet_conf_path(conf, "certdir", &directory, &ignored))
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
        int score = closeness(name, host);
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
static bool find_summary(struct puppet_conf *conf, char **summary, struct error *error)
{
    char *public = NULL, *state = NULL;
    bool ok = puppet_conf_path(conf, "lastrunfile", summary, error) &&
              puppet_conf_path(conf, "publicdir", &public, error) &&
              puppet_conf_path(conf, "statedir", &state, error);
    if (ok && puppet_conf_find(conf, "lastrunfile")->rank == RANK_DEFAULT && !exists(public)) {
        char *old = xasprintf("%s/last_run_summary.yaml", state);
        bool is_old = exists(old);
        free(is_old ? *summary : old);
        *summary = is_old ? old : *summary;
    }
    free(public);
    free(state);
    return ok;
}

/* Puppet refuses any other value; the strictest reading is then the safe one. */
static enum puppet_revocation read_revocation(const struct puppet_conf *conf)
{
    const char *value = puppet_conf_find(conf, "certificate_revocation")->value;
    if (strcmp(value, "leaf") == 0)
        return PUPPET_REVOCATION_LEAF;
    return strcasecmp(value, "false") == 0 ? PUPPET_REVOCATION_OFF : PUPPET_REVOCATION_CHAIN;
}

static bool is_configured(const struct puppet_conf *conf, const char *name)
{
    return puppet_conf_find(conf, name)->rank > RANK_DEFAULT;
}

/* Every run writes the state file, and rouse never does. */
static bool locks_are_confirmed(const struct puppet_conf *conf, const char *state_file)
{
    return is_configured(conf, "vardir") || is_configured(conf, "statedir") ||
           (is_configured(conf, "agent_catalog_run_lockfile") &&
            is_configured(conf, "agent_disabled_lockfile")) ||
           (state_file && exists(state_file));
}

static void set_defaults(struct puppet_conf *conf, const struct layout *layout)
{
    /* Debian gives the system's certificates to the user who owns them, too. */
    struct stat status;
    bool owns_system_ssl = layout == &debian_user && stat(debian_system.ssldir, &status) == 0 &&
                           status.st_uid == geteuid();
    const char *const own[][2] = {
        {"confdir", layout->confdir},
        {"codedir", layout->codedir},
        {"vardir", layout->vardir},
        {"publicdir", layout->publicdir},
        {"rundir", layout->rundir},
        {"logdir", layout->logdir},
        {"ssldir", owns_system_ssl ? debian_system.ssldir : layout->ssldir},
    };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        puppet_conf_set(conf, own[i][0], own[i][1], RANK_DEFAULT, 0);
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        puppet_conf_set(conf, defaults[i][0], defaults[i][1], RANK_DEFAULT, 0);
}

static bool read_layout(struct puppet *puppet, const struct layout *layout, const char *confdir,
                        struct error *error)
{
    struct puppet_conf conf = {.file = "puppet.conf"};
    set_defaults(&conf, layout);
    char *given = confdir ? path_absolute(confdir) : NULL;
    if (given)
        puppet_conf_set(&conf, "confdir", given, RANK_FORCED, 0);
    bool ok = puppet_conf_path(&conf, "confdir", &puppet->confdir, error);
    conf.file = puppet->config = xasprintf("%s/puppet.conf", puppet->confdir);
    ok = ok && puppet_conf_read(&conf, error);
    guess_certname(&conf);
    ok = ok && puppet_conf_expand(&conf, "certname", &puppet->certname, error) &&
         puppet_conf_path(&conf, "localcacert", &puppet->ca, error) &&
         puppet_conf_path(&conf, "hostcert", &puppet->cert, error) &&
         puppet_conf_path(&conf, "hostprivkey", &puppet->key, error) &&
         puppet_conf_path(&conf, "hostcrl", &puppet->crl, error) &&
         puppet_conf_path(&conf, "agent_catalog_run_lockfile", &puppet->run_lock, error) &&
         puppet_conf_path(&conf, "agent_disabled_lockfile", &puppet->disabled_lock, error) &&
         puppet_conf_path(&conf, "lastrunreport", &puppet->report, error) &&
         find_summary(&conf, &puppet->summary, error);
    puppet->revocation = read_revocation(&conf);
    puppet_conf_path(&conf, "statefile", &puppet->state_file, &(struct error){0});
    puppet->locks_known |= locks_are_confirmed(&conf, puppet->state_file);
    puppet->noop = strcasecmp(puppet_conf_find(&conf, "noop")->value, "true") == 0;
    puppet_conf_free(&conf);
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

struct package {
    const struct layout *system, *user;
    bool recognised;
};

/*
 * A machine that changed packages keeps the old one's directories, so the program decides. Debian's
 * and Fedora's have the same path, and differ in where their Ruby library is.
 */
static struct package find_package(const char *program)
{
    char *real = program ? realpath(program, NULL) : NULL;
    bool in_opt = real && text_starts(real, "/opt/puppetlabs/");
    bool in_usr = real && text_starts(real, "/usr/bin/") && exists("/etc/puppet");
    free(real);
    if (in_opt || (!in_usr && exists("/etc/puppetlabs/puppet")))
        return (struct package){&vendor_system, &vendor_user, in_opt};
    if (exists("/usr/share/ruby/vendor_ruby/puppet.rb"))
        return (struct package){&fedora_system, &vendor_user, in_usr};
    return (struct package){&debian_system, &debian_user,
                            in_usr && exists("/usr/lib/ruby/vendor_ruby/puppet.rb")};
}

static void swap(char **a, char **b)
{
    char *first = *a;
    *a = *b;
    *b = first;
}

/* The locks stay the user's: those are what an agent that this user starts would take. */
static bool borrow_identity(struct puppet *puppet, const struct layout *layout, struct error *error)
{
    struct puppet system = {0};
    bool ok = read_layout(&system, layout, NULL, error);
    if (ok) {
        swap(&puppet->certname, &system.certname);
        swap(&puppet->ca, &system.ca);
        swap(&puppet->cert, &system.cert);
        swap(&puppet->key, &system.key);
        swap(&puppet->crl, &system.crl);
        puppet->revocation = system.revocation;
    }
    puppet_free(&system);
    return ok;
}

bool puppet_find(struct puppet *puppet, const struct puppet_settings *settings, struct error *error)
{
    *puppet = (struct puppet){.program = find_program(settings->program)};
    struct package package = find_package(puppet->program);
    puppet->locks_known = package.recognised;
    if (geteuid() == 0)
        return read_layout(puppet, package.system, settings->confdir, error);
    if (!read_layout(puppet, package.user, settings->confdir, error))
        return false;
    return settings->confdir || exists(puppet->ca) ||
           borrow_identity(puppet, package.system, error);
}

bool puppet_check_locks(const struct puppet *puppet, struct error *error)
{
    return puppet->locks_known ||
           error_set(error,
                     "rouse is not sure where this Puppet agent keeps its locks; set vardir in %s "
                     "to what \"puppet config print vardir\" says",
                     puppet->config);
}

void puppet_free(struct puppet *puppet)
{
    char *all[] = {puppet->program,   puppet->confdir,       puppet->config,  puppet->certname,
                   puppet->ca,        puppet->cert,          puppet->key,     puppet->crl,
                   puppet->run_lock,  puppet->disabled_lock, puppet->summary, puppet->report,
                   puppet->state_file};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        free(all[i]);
    *puppet = (struct puppet){0};
}
