/* The warden: the process that has root, decides, queues and records. It never sees the network. */
#pragma once

/* Returns the exit status: 2 for a broken configuration, 1 for what may pass if tried again. */
int warden_serve(const char *config_path);
