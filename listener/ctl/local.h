/* --request and --recover: asking the listener on this machine. Both return the exit status. */
#pragma once

struct local_order {
    const char *delay;
    const char *reason;
    char **words; /* ACTION [name=value]... */
    int word_count;
};

int local_request(const char *config_path, const struct local_order *order);
int local_recover(const char *config_path);
