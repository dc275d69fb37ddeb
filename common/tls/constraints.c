/* See constraints.h. A CA that a peer sent along may have written these bytes. */
#include "common/tls/constraints.h"

#include <netinet/in.h>
#include <string.h>

#include "common/tls/certificate.h"

#define PERMITTED DER_CONTEXT
#define EXCLUDED (DER_CONTEXT + 1)

/* A subtree could also have a minimum and a maximum, which RFC 5280 forbids. */
static bool take_subtree(struct der *list, int *kind, struct der *base)
{
    struct der subtree;
    return der_take(list, DER_SEQUENCE, &subtree) && der_next(&subtree, kind, base) &&
           !subtree.length;
}

static bool damaged(struct error *error)
{
    return error_set(error, "has damaged name constraints");
}

static bool check_subtrees(struct der list, struct error *error)
{
    while (list.length) {
        int kind;
        struct der base;
        if (!take_subtree(&list, &kind, &base))
            return damaged(error);
        if (kind != DER_SAN_DNS && kind != DER_SAN_IP)
            return error_set(error, "has name constraints that rouse cannot enforce: only those on "
                                    "DNS names and IP addresses are supported");
        if (kind == DER_SAN_IP && base.length != 2 * sizeof(struct in_addr) &&
            base.length != 2 * sizeof(struct in6_addr))
            return damaged(error);
    }
    return true;
}

bool constraints_read(struct der extensions, struct der *constraints, struct error *error)
{
    struct der value, permitted = {0}, excluded = {0};
    int found = der_find_extension(extensions, OID_NAME_CONSTRAINTS, &value);
    *constraints = (struct der){0};
    if (!found)
        return true;
    if (found != 1 || !der_take(&value, DER_SEQUENCE, constraints) || value.length)
        return damaged(error);
    struct der rest = *constraints;
    der_take(&rest, PERMITTED, &permitted);
    der_take(&rest, EXCLUDED, &excluded);
    if (rest.length)
        return damaged(error);
    return check_subtrees(permitted, error) && check_subtrees(excluded, error);
}

/* "lab.test" holds itself and every name below it, and ".lab.test" only those below. */
static bool domain_holds(struct der domain, struct der name)
{
    domain = certificate_without_final_dot(domain);
    name = certificate_without_final_dot(name);
    if (!domain.length)
        return true;
    if (name.length < domain.length)
        return false;
    size_t start = name.length - domain.length;
    bool at_label = domain.bytes[0] == '.' ? start > 0 : !start || name.bytes[start - 1] == '.';
    return at_label &&
           certificate_same_text(domain, (struct der){name.bytes + start, domain.length});
}

/* `network` is an address followed by its mask. */
static bool network_holds(struct der network, struct der address)
{
    if (network.length != 2 * address.length)
        return false;
    for (size_t i = 0; i < address.length; i++)
        if ((address.bytes[i] ^ network.bytes[i]) & network.bytes[address.length + i])
            return false;
    return true;
}

static bool holds(int kind, struct der base, struct der name)
{
    return kind == DER_SAN_DNS ? domain_holds(base, name) : network_holds(base, name);
}

/* Targets are compared as IPv6 addresses, so ::ffff:192.0.2.1 would pass for 192.0.2.1. */
static struct der unmapped(struct der address)
{
    static const unsigned char prefix[12] = {[10] = 0xff, [11] = 0xff};
    if (address.length == sizeof(struct in6_addr) && !memcmp(address.bytes, prefix, sizeof prefix))
        return (struct der){address.bytes + sizeof prefix, sizeof(struct in_addr)};
    return address;
}

bool constraints_allow(struct der constraints, int kind, struct der name)
{
    struct der permitted = {0}, excluded = {0}, base;
    der_take(&constraints, PERMITTED, &permitted);
    der_take(&constraints, EXCLUDED, &excluded);
    if (kind == DER_SAN_IP)
        name = unmapped(name);
    /* A wildcard is excluded as soon as one name that it covers is. */
    for (int base_kind; take_subtree(&excluded, &base_kind, &base);)
        if (base_kind == kind && (holds(kind, base, name) ||
                                  (kind == DER_SAN_DNS && certificate_name_covers(name, base))))
            return false;
    bool limited = false;
    for (int base_kind; take_subtree(&permitted, &base_kind, &base);) {
        if (base_kind == kind && holds(kind, base, name))
            return true;
        limited |= base_kind == kind;
    }
    return !limited;
}
