/* TLS alerts: the only way to tell a refused peer why. */
#pragma once

#include <stdbool.h>

#include "common/tls/trust.h"

enum alert {
    ALERT_HANDSHAKE_FAILURE = 40,
    ALERT_BAD_CERTIFICATE = 42,
    ALERT_UNSUPPORTED_CERTIFICATE = 43,
    ALERT_CERTIFICATE_REVOKED = 44,
    ALERT_CERTIFICATE_EXPIRED = 45,
    ALERT_CERTIFICATE_UNKNOWN = 46,
    ALERT_UNKNOWN_CA = 48,
    ALERT_ACCESS_DENIED = 49,
    ALERT_DECRYPT_ERROR = 51,
    ALERT_PROTOCOL_VERSION = 70,
    ALERT_INSUFFICIENT_SECURITY = 71,
    ALERT_CERTIFICATE_REQUIRED = 116,
};

enum alert alert_for(enum fault fault);
/* Puts an alert that this `side` received from `peer` into words. Whether it rejects this end. */
bool alert_explain(int alert, struct tls_credentials *credentials, enum tls_side side,
                   const char *peer, bool may_be_rejection, struct error *cause);
