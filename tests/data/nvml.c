/* A stand-in libnvidia-ml.so.1, driven by environment variables.
 *   GPUS      name|major|minor|MiB|MIG slices;...   MiB 0 is unified memory; slices -1 is MIG off
 *   DRIVER    version|CUDA level
 *   FAULT     function|code|GPU index or -1         code -1 hangs
 * Built with -DOLD, it lacks the functions that an old driver lacks. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { char name[96]; int major, minor, mib, slices; } Gpu;
typedef struct { unsigned long long total, free, used; } Memory;
enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, SLICE = 100 };

static int gpus(Gpu *all) {
    int count = 0, used;
    for (const char *at = getenv("GPUS"); *at; at += used + (at[used] == ';'), count++) {
        Gpu *g = &all[count];
        sscanf(at, "%95[^|]|%d|%d|%d|%d%n", g->name, &g->major, &g->minor, &g->mib, &g->slices, &used);
    }
    return count;
}

static int index_of(void *handle) { return (intptr_t)handle % SLICE - 1; }
static int slice_of(void *handle) { return (intptr_t)handle / SLICE; }
static Gpu gpu(void *handle) { Gpu all[16]; gpus(all); return all[index_of(handle)]; }

static int fault(const char *function, int index) {
    char name[96];
    int code, only;
    if (!getenv("FAULT") || sscanf(getenv("FAULT"), "%95[^|]|%d|%d", name, &code, &only) != 3) return 0;
    if (strncmp(function, name, strlen(name)) || (only >= 0 && only != index)) return 0;
    while (code < 0) sleep(1);
    return code;
}
#define MAY_FAIL(index) do { int code = fault(__func__, index); if (code) return code; } while (0)

int nvmlInitWithFlags(unsigned flags) { MAY_FAIL(-1); return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    MAY_FAIL(-1);
    return sscanf(getenv("DRIVER"), "%[^|]", text) != 1;
}
int nvmlDeviceGetCount_v2(unsigned *count) { Gpu all[16]; *count = gpus(all); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    MAY_FAIL(index);
    *handle = (void *)(intptr_t)(index + 1);
    return 0;
}
int nvmlDeviceGetName(void *handle, char *text, unsigned size) {
    MAY_FAIL(index_of(handle));
    Gpu g = gpu(handle);
    strcpy(text, strcmp(g.name, "undecodable") ? g.name : "\xf8\x95\xa0\x81");
    return 0;
}
int nvmlDeviceGetUUID(void *handle, char *text, unsigned size) {
    snprintf(text, size, "%s-%d%d-feed", slice_of(handle) ? "MIG" : "GPU", index_of(handle), slice_of(handle));
    return 0;
}
int nvmlDeviceGetMemoryInfo(void *handle, Memory *memory) {
    MAY_FAIL(index_of(handle));
    Gpu g = gpu(handle);
    memory->total = ((unsigned long long)g.mib << 20) / (slice_of(handle) ? g.slices : 1);
    return g.mib ? 0 : NOT_SUPPORTED;
}

#ifndef OLD
int nvmlSystemGetCudaDriverVersion_v2(int *level) { return sscanf(getenv("DRIVER"), "%*[^|]|%d", level) != 1; }
int nvmlDeviceGetCudaComputeCapability(void *handle, int *major, int *minor) {
    MAY_FAIL(index_of(handle));
    *major = gpu(handle).major, *minor = gpu(handle).minor;
    return 0;
}
int nvmlDeviceGetMigMode(void *handle, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return gpu(handle).slices < 0 ? NOT_SUPPORTED : 0;
}
int nvmlDeviceGetMaxMigDeviceCount(void *handle, unsigned *count) { *count = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned slot, void **slice) {
    *slice = (char *)handle + SLICE * (slot + 1);
    return (int)slot < gpu(handle).slices ? 0 : NOT_FOUND;
}
#endif
