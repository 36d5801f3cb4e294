// A C++ user of libtvmb-compiler: compile MODEL OUTPUT.
#include <cstdio>
#include <tvmb/compiler.h>

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    tvmb_module *module = nullptr;
    tvmb_executable *executable = nullptr;
    tvmb_status status = tvmb_module_load(arguments[1], nullptr, &module);
    if (!status)
        status = tvmb_compile(module, nullptr, &executable);
    if (!status)
        status = tvmb_executable_save(executable, arguments[2]);
    if (status)
        std::fprintf(stderr, "%s\n", tvmb_status_message(status));
    return status ? 1 : 0;
}
