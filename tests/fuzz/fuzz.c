/* libFuzzer's entry point, and the scratch directory. */
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <unistd.h>

#include "common/base/files.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    fuzz((const char *)bytes, length);
    return 0;
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                      UNUSED struct FTW *walk)
{
    return remove(path);
}

static void remove_directory(void)
{
    nftw(fuzz_directory(), remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_directory(void)
{
    static char path[64];
    if (*path)
        return path;
    snprintf(path, sizeof path, "%s/rouse-fuzz-XXXXXX",
             access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    REQUIRE(mkdtemp(path));
    atexit(remove_directory);
    return path;
}

const char *fuzz_file(const char *name, const char *bytes, size_t length)
{
    static char path[256];
    struct error error;
    snprintf(path, sizeof path, "%s/%s", fuzz_directory(), name);
    REQUIRE(file_replace(path, bytes, length, 0600, FILE_CACHED, &error));
    return path;
}
