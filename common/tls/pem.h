/* PEM and DER files as people save them: with a byte-order mark, any line ends, or indented. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/tls/der.h"

#define PEM_CERTIFICATE "CERTIFICATE"
#define PEM_CRL "X509 CRL"
#define PEM_REQUEST "CERTIFICATE REQUEST"

/* DER objects. Start from {0}. */
struct pem_list {
    struct buffer *items;
    size_t count;
};

/*
 * Adds each block with that label, or each object of a DER file. None at all, or a damaged one,
 * is an error, which does not name the file. Free the list either way.
 */
bool pem_read(const char *bytes, size_t length, const char *label, struct pem_list *list,
              struct error *error);
void pem_list_free(struct pem_list *list);
void pem_write(struct buffer *out, const char *label, struct der object);

bool pem_is_der(const char *bytes, size_t length);
/* A copy with plain line ends and no indentation, made without leaving others behind. */
struct buffer pem_tidy(const char *bytes, size_t length);

/* Frees a buffer that held a key or a session. */
void secret_free(struct buffer *buffer);
