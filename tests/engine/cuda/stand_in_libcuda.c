/* A stand-in for NVIDIA's driver library, with two GPUs. Memory and copies are real; no kernel runs.
   VERSION and CAPABILITY are given to the compiler, as in 12020 and 70. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, NOT_SUPPORTED = 801 };
typedef struct { unsigned grid[3], block[3]; } Launch;
static __thread long context; /* the current device, plus 1 */

#define DOES(name, parameters, ...) int name parameters { __VA_ARGS__; return 0; }

DOES(cuInit, ())
DOES(cuDriverGetVersion, (int *version), *version = VERSION)
DOES(cuGetErrorName, (int error, const char **text), *text = "STAND_IN_ERROR")
DOES(cuGetErrorString, (int error, const char **text), *text = "refused by the stand-in")
DOES(cuDeviceGetCount, (int *count), *count = 2)
DOES(cuDeviceGet, (int *device, int number), *device = number)
DOES(cuDeviceGetName, (char *name, int size, int device), snprintf(name, size, "Stand-in %d", device))
DOES(cuDeviceGetUuid, (char *uuid, int device), memset(uuid, device, 16))
DOES(cuDeviceGetAttribute, (int *value, int which),
     *value = which == 75 ? CAPABILITY / 10 : which == 76 ? CAPABILITY % 10 : which == 39 ? 2048 : 80)
DOES(cuDevicePrimaryCtxRetain, (long *handle, int device), *handle = device + 1)
DOES(cuDevicePrimaryCtxRelease, ())
DOES(cuCtxGetCurrent, (long *handle), *handle = context)
DOES(cuCtxSetCurrent, (long handle), context = handle)
DOES(cuCtxPushCurrent, (long handle), context = handle)
DOES(cuCtxPopCurrent, (long *handle), *handle = context, context = 0)
DOES(cuCtxGetDevice, (int *device), *device = context - 1)
DOES(cuCtxSynchronize, ())
DOES(cuMemGetInfo, (size_t *available, size_t *total), *available = *total = 16000000000)
DOES(cuMemAlloc, (void **memory, size_t size), *memory = calloc(size, 1))
DOES(cuMemFree, (void *memory), free(memory))
DOES(cuMemcpyHtoD, (void *to, void *from, size_t size), memcpy(to, from, size))
DOES(cuMemcpyDtoH, (void *to, void *from, size_t size), memcpy(to, from, size))
DOES(cuLibraryLoadData, (void **handle), *handle = malloc(1))
DOES(cuLibraryGetKernel, (void **handle), *handle = malloc(1))
DOES(cuKernelGetAttribute, (int *value), *value = 0)
DOES(cuLibraryUnload, ())

int cuLaunchKernelEx(const Launch *launch) {
    const unsigned *grid = launch->grid;
    return grid[0] && grid[1] && grid[1] < 65536 && launch->block[0] <= 1024 ? 0 : INVALID_VALUE;
}

static int unknown() { return NOT_SUPPORTED; }

int cuGetProcAddress_v2(const char *name, void **function) {
    Dl_info self;
    dladdr(unknown, &self);
    *function = dlsym(dlopen(self.dli_fname, RTLD_NOW), name) ?: unknown;
    return 0;
}
