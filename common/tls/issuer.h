/* Checks a certificate again later, when only its serial and its `issuer_id` were kept. */
#pragma once

#include "common/tls/trust.h"

/* For a verified chain, which starts with the leaf and ends with a CA of the bundle. */
void issuer_identify(mbedtls_x509_crt *const *chain, size_t length, char id[TLS_ISSUER_ID_SIZE]);

/*
 * What a handshake would find of the CAs and the CRLs now, and for FAULT_NONE until when. With an
 * empty `id` the issuer is not known, so every CRL counts.
 */
enum fault issuer_recheck(struct tls_credentials *credentials, const char *serial, const char *id,
                          int64_t *until);
