/* Checks a host's name, from anywhere, and gives it the one spelling by which it is known. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

#define NAME_LENGTH_MAX 253
/* With a final dot, a port and the NUL. */
#define NAME_SIZE (NAME_LENGTH_MAX + sizeof ".:65535")

struct name {
    char host[NAME_SIZE]; /* in lower case; an IPv6 address in its shortest form, unbracketed */
    int port;             /* 0 when there is none */
};

struct name_text {
    char text[NAME_SIZE];
};

/*
 * Reads "web01", "web01:8139", "::1" or "[::1]:8139". `domain`, which may be NULL, completes a name
 * that has no dot, except "localhost". A final dot stays only where it is what prevents that.
 */
bool name_parse(const char *text, const char *domain, struct name *name, struct error *error);
/* What name_parse() reads back as the same name. */
struct name_text name_format(const struct name *name);
