/* An ACL in either format. What loads is asked some questions, whose answers must agree. */
#include "tests/fuzz/fuzz.h"

#include "listener/root/policy/acl.h"

static void question(const struct acl *acl, const struct caller *caller)
{
    static const char *const actions[] = {"run", "service", "shell"};
    static const struct acl_value values[] = {
        {"name", "nginx", VALUE_TEXT},
        {"noop", "true", VALUE_SWITCH},
        {"tag", "a,B", VALUE_TAGS},
        {ACL_ENVIRONMENT, NULL, VALUE_TEXT},
    };
    struct strlist groups = {0};
    strlist_add(&groups, "web");
    for (size_t at = 0; at < COUNT_OF(actions); at++) {
        struct acl_request request = {
            .caller = caller,
            .groups = &groups,
            .action = actions[at],
            .explicit = strcmp(actions[at], "shell") == 0,
            .values = values,
            .value_count = COUNT_OF(values),
        };
        struct verdict verdict = acl_judge(acl, &request);
        if (!verdict.allowed)
            continue;
        REQUIRE(*verdict.rule);
        REQUIRE(!acl->classic_count || strcmp(request.action, "run") == 0);
    }
    acl_judge_any(acl, caller, &groups);
    strlist_free(&groups);
}

void fuzz(const char *bytes, size_t length)
{
    struct textfile file;
    struct error error;
    if (!textfile_from(&file, "acl.conf", bytes, length, &error))
        return;
    struct acl *acl = acl_read(&file, &error);
    textfile_close(&file);
    if (!acl) {
        REQUIRE(strstr(error.text, "acl.conf"));
        return;
    }
    question(acl, &(struct caller){.name = "alice", .role = "operator", .address = {"10.1.2.3"}});
    question(acl, &(struct caller){.name = "ci.example.com", .address = {"2001:db8::1"}});
    acl_free(acl);
}
