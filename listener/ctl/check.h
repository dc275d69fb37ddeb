/* What an admin asks about a configuration without serving it. Each returns the exit status. */
#pragma once

int check_config(const char *path);
int check_acl_file(const char *path);
int check_action_file(const char *path);

struct explain_question {
    const char *groups; /* NULL: the node's own */
    const char *role;
    const char *address;
    char **words; /* CALLER ACTION [name=value]... */
    int word_count;
};
int check_explain(const char *path, const struct explain_question *question);
