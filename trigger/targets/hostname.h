/* Checks a host's name, from anywhere, and gives it the one spelling by which it is known. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

#define HOSTNAME_LENGTH_MAX 253
/* With a final dot, a port and the NUL. */
#define HOSTNAME_SIZE (HOSTNAME_LENGTH_MAX + sizeof ".:65535")

struct hostname {
    char host[HOSTNAME_SIZE]; /* in lower case; an IPv6 address in its shortest form, unbracketed */
    int port;                 /* 0 when there is none */
};

struct hostname_text {
    char text[HOSTNAME_SIZE];
};

/*
 * Reads "web01", "web01:8139", "::1", "fe80::1%eth0" or "[::1]:8139". `domain`, which may be NULL,
 * completes a name that has no dot, except "localhost". A final dot is kept only when it prevents
 * that completion.
 */
bool hostname_parse(const char *text, const char *domain, struct hostname *name,
                    struct error *error);
/* Whether a word has a host's look, as "web1" and "a.example.com" have and "web" has not. */
bool hostname_is_likely(const char *word);
/* Whether it is a count or a date, such as "22" or "2026-01-02", which could still be a name. */
bool hostname_is_number(const char *word);
/* What hostname_parse() reads back as the same name. */
struct hostname_text hostname_format(const struct hostname *name);
