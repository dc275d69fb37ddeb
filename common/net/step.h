/* The way to a node, in order. Whatever fails says at which step. */
#pragma once

enum connection_step {
    STEP_LOOKUP,
    STEP_CONNECT,
    STEP_PROXY,
    STEP_HANDSHAKE,
    STEP_NODE_CERTIFICATE,
    STEP_OWN_CERTIFICATE,
    STEP_REPLY,
};
