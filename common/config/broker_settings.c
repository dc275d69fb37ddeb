#include "common/config/broker_settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/address.h"
#include "common/base/text.h"
#include "common/config/proxy.h"

bool broker_url_parse(const char *url, char **host, int *port, struct error *error)
{
    static const char *const schemes[] = {"nats://", "tls://"};
    *host = NULL;
    *port = BROKER_PORT;
    if (strchr(url, '@'))
        return error_set(error, "a broker's URL takes no login: the certificate is the login");
    const char *rest = url;
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (strncasecmp(url, schemes[i], strlen(schemes[i])) == 0)
            rest = url + strlen(schemes[i]);
    char *place = xstrndup(rest, strlen(rest) - text_ends(rest, "/"));
    struct in6_addr address;
    bool ok = strlen(url) < BROKER_URL_SIZE && address_split(place, host, port, error) &&
              (text_made_of(*host, TEXT_ALNUM ".-_") || address_parse(*host, &address));
    free(place);
    if (ok)
        return true;
    free(*host);
    *host = NULL;
    return error_set(error, "\"%.80s\" is not of the form nats://HOST:PORT", url);
}

static bool check_url(const char *url, struct error *error)
{
    char *host;
    int port;
    bool ok = broker_url_parse(url, &host, &port, error);
    free(host);
    return ok;
}

static bool check_proxy(const char *url, struct error *error)
{
    if (strlen(url) >= BROKER_PROXY_SIZE)
        return error_set(error, "is longer than %d bytes", BROKER_PROXY_SIZE - 1);
    struct proxy proxy;
    bool ok = proxy_parse(url, &proxy, error);
    proxy_free(&proxy);
    return ok;
}

#define AT(member) offsetof(struct broker_settings, member)
static const struct setting table[] = {
    {"url", AT(urls), .type = SETTING_LIST, .check = check_url, .comma_free = true},
    {"proxy", AT(proxy), .type = SETTING_TEXT, .check = check_proxy},
    {"ca", AT(ca), .type = SETTING_PATH},
    {"cert", AT(cert), .type = SETTING_PATH},
    {"key", AT(key), .type = SETTING_PATH},
    {0},
};

bool broker_settings_read(struct broker_settings *settings, const struct ini_section *section,
                          struct error *error)
{
    if (!settings_apply(table, section, settings, error))
        return false;
    if (!settings->urls.count)
        return error_at(error, section->file, section->line,
                        "[broker] needs a url, such as nats://broker.example.com:4222");
    if (settings->urls.count > BROKER_URLS_MAX)
        return error_at(error, section->file, ini_find(section, "url")->line,
                        "url names more than %d servers", BROKER_URLS_MAX);
    return !settings->cert == !settings->key ||
           error_at(error, section->file, section->line,
                    "[broker] needs both cert and key, or neither");
}

struct broker_settings broker_settings_copy(const struct broker_settings *settings)
{
    return (struct broker_settings){
        .urls = strlist_copy(&settings->urls),
        .proxy = xstrdup_or_null(settings->proxy),
        .ca = xstrdup_or_null(settings->ca),
        .cert = xstrdup_or_null(settings->cert),
        .key = xstrdup_or_null(settings->key),
    };
}

void broker_settings_free(struct broker_settings *settings)
{
    settings_free(table, settings);
}

struct tls_paths broker_tls_paths(const struct broker_settings *settings,
                                  const struct tls_paths *tls)
{
    static char none[] = SETTING_NONE;
    struct tls_paths paths = *tls;
    if (settings->ca) {
        paths.ca = settings->ca;
        paths.crl = none;
    }
    if (settings->cert) {
        paths.cert = settings->cert;
        paths.key = settings->key;
    }
    return paths;
}
