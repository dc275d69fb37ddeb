#include "trigger/targets/hostname.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/text.h"
#include "common/base/textfile.h"

/* DNS has no underscores in host names, but inventories and Puppet's certificates do. */
#define HOSTNAME_CHARACTERS TEXT_LOWER TEXT_DIGITS "._-"

static bool check_spelling(const char *host, struct error *error)
{
    unsigned char odd = (unsigned char)host[strspn(host, HOSTNAME_CHARACTERS)];
    if (odd >= 0x80 && !textfile_check_typing(host, error))
        return false;
    if (odd >= 0x80)
        return error_set(error, "it is not ASCII; write its xn-- form");
    if (odd == ':')
        return error_set(error, "it has several colons but is no IPv6 address");
    if (odd)
        return error_set(error, "it has a \"%c\"", odd);
    if (!*host)
        return error_set(error, "it is empty");
    if (*host == '-' || *host == '.')
        return error_set(error, "it starts with \"%c\"", *host);
    if (strstr(host, ".."))
        return error_set(error, "it has two dots in a row");
    /* Resolvers would read 10.1 or 010.0.0.1 as some other address. */
    if (strchr(host, '.') && text_made_of(host, TEXT_DIGITS "."))
        return error_set(error, "it is all numbers but no IPv4 address");
    return true;
}

static bool complete(char *host, const char *domain, struct hostname *name, struct error *error)
{
    char *dot = strchr(host, '.');
    if (text_ends(host, ".") && (dot[1] || !domain))
        host[strlen(host) - 1] = '\0';
    if (dot || !domain || strcmp(host, "localhost") == 0)
        domain = "";
    int length =
        snprintf(name->host, sizeof name->host, "%s%s%s", host, *domain ? "." : "", domain);
    return length <= HOSTNAME_LENGTH_MAX ||
           error_set(error, "it is longer than %d characters", HOSTNAME_LENGTH_MAX);
}

bool hostname_parse(const char *text, const char *domain, struct hostname *name,
                    struct error *error)
{
    char *host;
    struct in6_addr address;
    name->port = 0;
    /* A no-break space after a colon is the cause, and the bad port only its effect. */
    if (!address_split(text, &host, &name->port, error)) {
        textfile_check_typing(text, error);
        return false;
    }
    bool ok = true;
    const char *zone;
    if (address_parse_zoned(host, &address, &zone))
        snprintf(name->host, sizeof name->host, "%s%s%s", address_format(&address).text,
                 *zone ? "%" : "", zone);
    else
        ok = check_spelling(text_lower(host), error) && complete(host, domain, name, error);
    free(host);
    return ok || error_set(error, "\"%.100s\" is not a host name: %s", text, error->text);
}

bool hostname_is_likely(const char *word)
{
    return strpbrk(word, TEXT_DIGITS ".:[@") || strcasecmp(word, "localhost") == 0;
}

bool hostname_is_number(const char *word)
{
    return text_made_of(word, TEXT_DIGITS "-");
}

struct hostname_text hostname_format(const struct hostname *name)
{
    struct hostname_text result;
    if (!name->port)
        snprintf(result.text, sizeof result.text, "%s", name->host);
    else if (strchr(name->host, ':'))
        snprintf(result.text, sizeof result.text, "[%s]:%d", name->host, name->port);
    else
        snprintf(result.text, sizeof result.text, "%s:%d", name->host, name->port);
    return result;
}
