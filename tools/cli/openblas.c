/* Finds the OpenBLAS that pip has installed along with this command. */
#include "tools/cli/command.h"

#include "kernels/blas/library.h"

#include <glob.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

void find_openblas_of_environment(void)
{
#ifdef TVMB_OPENBLAS
    static const char command[] = "/bin/tvmb";
    static const char library[] =
        "/lib/python3*/*-packages/scipy_openblas32/lib/libscipy_openblas.so";
    char path[PATH_MAX + sizeof library] = "";
    ssize_t root = readlink("/proc/self/exe", path, PATH_MAX) - (ssize_t)strlen(command);
    if (root < 0 || strcmp(path + root, command) != 0)
        return;
    memcpy(path + root, library, sizeof library);

    glob_t found = {0};
    if (glob(path, 0, NULL, &found) == 0)
        blas_prefer(found.gl_pathv[0]);
    globfree(&found);
#endif
}
