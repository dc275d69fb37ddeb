/* See alert.h. An alert is one byte, so what this end knows of its own certificate is added. */
#include "common/tls/alert.h"

#include "common/tls/certificate.h"
#include "common/tls/credentials_private.h"

static const struct meaning {
    enum alert alert;
    enum fault fault;
    const char *text;
    const char *hint; /* for when this end sees nothing wrong with its certificate */
} meanings[] = {
    {ALERT_UNKNOWN_CA, FAULT_UNKNOWN_CA, "it is from an unknown CA", "compare the two CA files"},
    {ALERT_CERTIFICATE_EXPIRED, FAULT_DATES,
     "it has expired, or it or the CRL on that side is not valid yet", "check the clocks"},
    {ALERT_CERTIFICATE_REVOKED, FAULT_REVOKED, "it was revoked", NULL},
    {ALERT_UNSUPPORTED_CERTIFICATE, FAULT_UNFIT, "it has the wrong usage, or a weak key or hash",
     NULL},
    {ALERT_BAD_CERTIFICATE, FAULT_NAME, "its name is not acceptable", NULL},
    {ALERT_ACCESS_DENIED, FAULT_CRL, "the CRL on that side is missing, broken or expired",
     "its log says which"},
    {ALERT_CERTIFICATE_UNKNOWN, FAULT_NONE, "it gave no cause", "see its log"},
    {ALERT_CERTIFICATE_REQUIRED, FAULT_NONE, "it is not of a kind that it asked for", NULL},
    {ALERT_DECRYPT_ERROR, FAULT_NONE, "a signature did not verify", NULL},
};

enum alert alert_for(enum fault fault)
{
    if (fault == FAULT_CRL_EARLY) /* the one alert that points to the clocks */
        return ALERT_CERTIFICATE_EXPIRED;
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].fault == fault)
            return meanings[i].alert;
    return ALERT_CERTIFICATE_UNKNOWN;
}

bool alert_explain(int alert, struct tls_credentials *credentials, enum tls_side side,
                   const char *peer, bool may_be_rejection, struct error *cause)
{
    const struct meaning *meaning = NULL;
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if ((int)meanings[i].alert == alert)
            meaning = &meanings[i];
    if (may_be_rejection && meaning) {
        struct error own;
        const char *more =
            tls_credentials_check_own(credentials, side, &own) ? meaning->hint : own.text;
        error_set(cause, "%s refused our certificate \"%s\": %s%s%s%s", peer,
                  certificate_label(&credentials->chain.subject).text, meaning->text,
                  more ? " (" : "", more ? more : "", more ? ")" : "");
    } else if (may_be_rejection && alert == ALERT_PROTOCOL_VERSION) {
        error_set(cause, "%s has no TLS version in common with us: 1.2 or newer is needed", peer);
    } else if (may_be_rejection &&
               (alert == ALERT_HANDSHAKE_FAILURE || alert == ALERT_INSUFFICIENT_SECURITY)) {
        error_set(cause,
                  "%s refused the handshake: a certificate has the wrong usage or an unsupported "
                  "key, or there is no cipher suite in common",
                  peer);
    } else {
        return error_set(cause, "%s broke off with TLS alert %d", peer, alert);
    }
    return true;
}
