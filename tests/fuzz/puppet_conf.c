/* A puppet.conf, with its $variables. */
#include "tests/fuzz/fuzz.h"

#include "common/config/puppet.h"

void fuzz(const char *bytes, size_t length)
{
    struct puppet puppet = {0};
    struct error error = {""};
    struct puppet_settings settings = {.confdir = xstrdup(fuzz_directory())};
    fuzz_file("puppet.conf", bytes, length);
    if (puppet_find(&puppet, &settings, &error))
        REQUIRE(puppet.ca && puppet.cert && puppet.key && puppet.crl && puppet.run_lock);
    else
        REQUIRE(*error.text);
    puppet_free(&puppet);
    free(settings.confdir);
}
