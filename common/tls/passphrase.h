/* Asks for a key's passphrase on the terminal, never on stdin, which may be a list of targets. */
#pragma once

#include "common/tls/credentials.h"

tls_ask_passphrase passphrase_ask;
