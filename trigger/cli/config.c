#include "trigger/cli/config.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/config/ini.h"
#include "common/config/settings.h"
#include "trigger/net/net.h"
#include "trigger/targets/select.h"

#define KEEP_FOR_MS (30 * DAY_MS)
#define AT(member) offsetof(struct config, member)

static bool check_domain(const char *value, struct error *error)
{
    return text_made_of(value, TEXT_ALNUM ".-_") ||
           error_set(error, "\"%s\" is not a domain such as example.com", value);
}

static const struct setting own_settings[] = {
    {"inventory", AT(inventory), .type = SETTING_LIST},
    {"inventory_timeout", AT(inventory_timeout_ms), SETTING_DURATION, .least = 1},
    {"inventory_cache", AT(inventory_cache_ms), .type = SETTING_DURATION},
    {"query_program", AT(query_program), .type = SETTING_PATH},
    {"port", AT(port), SETTING_NUMBER, .least = 1, .most = UINT16_MAX},
    {"domain", AT(domain), SETTING_TEXT, .check = check_domain},
    {"state_dir", AT(state_dir), .type = SETTING_PATH},
    {"keep_for", AT(keep_for_ms), SETTING_DURATION, .least = HOUR_MS},
    {"session_lifetime", AT(session_lifetime_ms), .type = SETTING_DURATION},
    {"workers", AT(workers), SETTING_NUMBER, .most = NET_WORKERS_MAX},
};

struct trigger_table {
    struct setting rows[COUNT_OF(own_settings) + FLAG_COUNT + 1];
};

/* The [trigger] section: the keys above, and one for each flag that can have a default. */
static struct trigger_table trigger_table(void)
{
    struct trigger_table table = {0};
    memcpy(table.rows, own_settings, sizeof own_settings);
    struct setting *next = table.rows + COUNT_OF(own_settings);
    for (size_t flag = 0; flag < FLAG_COUNT; flag++)
        if (flag_table[flag].key)
            *next++ = (struct setting){flag_table[flag].key, AT(defaults) + flag * sizeof(char *),
                                       SETTING_TEXT, .check = flag_table[flag].check};
    return table;
}

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* NULL for a user without a home. */
static char *in_home(const char *path)
{
    const char *home = from_environment("HOME");
    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    if (user)
        home = user->pw_dir;
    return home ? xasprintf("%s/%s", home, path) : NULL;
}

/* A dangling link counts: passing it over would quietly pick another identity. */
static bool is_there(const char *path)
{
    struct stat status;
    return path && lstat(path, &status) == 0;
}

static char *find_file(const char *named)
{
    if (!named)
        named = from_environment("ROUSE_CONFIG");
    if (named)
        return xstrdup(named);
    char *own = in_home(".config/rouse/rouse.conf");
    if (is_there(own))
        return own;
    free(own);
    return is_there(ROUSE_SYSCONFDIR "/rouse.conf") ? xstrdup(ROUSE_SYSCONFDIR "/rouse.conf")
                                                    : NULL;
}

static bool apply_section(struct config *config, const struct ini_section *section,
                          struct error *error)
{
    static const char *const kinds[] = {"tls", "broker", "puppet", "trigger", NULL};
    if (!*section->name && strcmp(section->kind, "tls") == 0)
        return settings_apply(tls_paths_table, section, &config->tls, error);
    if (!*section->name && strcmp(section->kind, "broker") == 0)
        return broker_settings_read(&config->broker, section, error);
    if (!*section->name && strcmp(section->kind, "puppet") == 0)
        return settings_apply(puppet_settings_table, section, &config->puppet, error);
    if (*section->name || strcmp(section->kind, "trigger") != 0)
        return ini_unknown_section(section, kinds, error);
    struct trigger_table table = trigger_table();
    return settings_apply(table.rows, section, config, error);
}

static bool read_file(struct config *config, struct error *error)
{
    struct ini ini;
    if (!ini_load(&ini, config->file, error))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < ini.section_count; i++)
        ok = apply_section(config, &ini.sections[i], error);
    ini_free(&ini);
    for (size_t i = 0; i < config->inventory.count; i++) {
        char *written = config->inventory.items[i];
        config->inventory.items[i] = select_source_beside(config->file, written);
        free(written);
    }
    return ok;
}

bool config_load(struct config *config, const char *file, struct error *error)
{
    *config = (struct config){
        .file = find_file(file),
        .keep_for_ms = KEEP_FOR_MS,
        .session_lifetime_ms = NET_SESSION_LIFETIME_MS,
    };
    if (config->file && !read_file(config, error))
        return false;
    const char *state_home = from_environment("XDG_STATE_HOME");
    if (!config->state_dir)
        config->state_dir =
            state_home ? xasprintf("%s/rouse", state_home) : in_home(".local/state/rouse");
    return true;
}

static void take_default(char **path, char *otherwise, bool wanted)
{
    if (wanted && !*path)
        *path = otherwise;
    else
        free(otherwise);
}

static struct tls_paths own_tls_paths(void)
{
    return (struct tls_paths){.ca = in_home(".config/rouse/ca.pem"),
                              .cert = in_home(".config/rouse/cert.pem"),
                              .key = in_home(".config/rouse/key.pem"),
                              .crl = in_home(".config/rouse/crl.pem")};
}

bool config_choose_own_tls(struct config *config, struct error *error)
{
    struct tls_paths *tls = &config->tls;
    struct tls_paths own = own_tls_paths();
    take_default(&tls->ca, own.ca, true);
    take_default(&tls->cert, own.cert, true);
    take_default(&tls->key, own.key, true);
    take_default(&tls->crl, own.crl, true);
    return (tls->ca && tls->cert && tls->key && tls->crl) ||
           error_set(error, "you have no home directory; name the four files under [tls]");
}

bool config_complete_tls(struct config *config, struct error *error)
{
    struct tls_paths *tls = &config->tls;
    struct tls_paths own = own_tls_paths();
    /* As a pair: an admin who has lost one half must not become the node instead. */
    bool has_own = is_there(own.cert) || is_there(own.key);
    take_default(&tls->cert, own.cert, has_own);
    take_default(&tls->key, own.key, has_own);
    /* An enrolment that has yet to be signed changes nothing for one who uses the agent's files. */
    take_default(&tls->ca, own.ca, tls->cert && is_there(own.ca));
    take_default(&tls->crl, own.crl, tls->cert && is_there(own.crl));
    if (tls->ca && tls->cert && tls->key && tls->crl)
        return true;
    struct puppet puppet = {0};
    bool ok = puppet_find(&puppet, &config->puppet, error);
    if (ok)
        tls_paths_complete(tls, &puppet);
    puppet_free(&puppet);
    return ok;
}

void config_free(struct config *config)
{
    struct trigger_table table = trigger_table();
    settings_free(table.rows, config);
    settings_free(tls_paths_table, &config->tls);
    broker_settings_free(&config->broker);
    settings_free(puppet_settings_table, &config->puppet);
    free(config->file);
    config->file = NULL;
}
