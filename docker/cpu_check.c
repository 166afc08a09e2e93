/* PIL._cpu_check: importing it fails with a sentence on a CPU that cannot run this Pillow.
 *
 * It is compiled without SIMD flags. FEATURE is gcc's name of the instructions, FLAG is the
 * kernel's, and TITLE is the one for people.
 */
#include <Python.h>

/* The kernel leaves out what it has switched off. If it lists no flags, the CPU alone decides. */
static int kernel_allows(void) {
    FILE *info = fopen("/proc/cpuinfo", "r");
    char *line = NULL;
    size_t size = 0;
    int allowed = 1;
    if (!info) {
        return 1;
    }
    while (getline(&line, &size, info) > 0) {
        if (strncmp(line, "flags", 5) == 0) {
            allowed = strstr(line, " " FLAG) != NULL;
            break;
        }
    }
    free(line);
    fclose(info);
    return allowed;
}

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_cpu_check"};

PyMODINIT_FUNC PyInit__cpu_check(void) {
    if (!__builtin_cpu_supports(FEATURE) || !kernel_allows()) {
        /* Not an ImportError, which many libraries take to mean that Pillow is not installed. */
        PyErr_SetString(
            PyExc_RuntimeError,
            "This Pillow was built for " TITLE ", which this CPU does not have. "
            "Install Pillow's own wheel: pip install --force-reinstall pillow");
        return NULL;
    }
    return PyModule_Create(&module);
}
