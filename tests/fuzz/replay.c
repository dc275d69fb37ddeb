/* Runs a target on each file of a directory, without libFuzzer, so that any compiler will do. */
#include "tests/fuzz/fuzz.h"

#include "common/base/files.h"

#define INPUT_MAX ((size_t)1 << 20)

static void replay(const char *directory, const char *name)
{
    char *path = xasprintf("%s/%s", directory, name);
    struct buffer input = {0};
    struct error error;
    fprintf(stderr, "%s\n", path);
    REQUIRE(file_read(path, INPUT_MAX, &input, &error));
    /* With no NUL after it, so that ASan sees a read past the end. */
    char *exact = xrealloc(NULL, input.length);
    memcpy(exact, buffer_text(&input), input.length);
    fuzz(exact, input.length);
    free(exact);
    buffer_free(&input);
    free(path);
}

int main(int argc, char **argv)
{
    struct strlist names = {0};
    struct error error;
    REQUIRE(argc == 2 && directory_list(argv[1], &names, &error) && names.count);
    for (size_t at = 0; at < names.count; at++)
        replay(argv[1], names.items[at]);
    strlist_free(&names);
    return 0;
}
