/*
 * The command that does nothing, but for leaving proof that it ran and printing the line that NRPE
 * needs. A standard tool would load a locale under some contenders and not under others.
 */
#include <unistd.h>

int main(int argc, char **argv)
{
    return argc != 2 || symlink("ran", argv[1]) != 0 || write(STDOUT_FILENO, "ran\n", 4) != 4;
}
