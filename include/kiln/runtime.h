/* The C interface of libkiln_runtime.so, which runs a library that Kiln built on arrays in the host's memory. It is C99
 * and C++. Later versions only add functions and values to enums; any other change gives the library a new soname.
 *
 *   kiln_runtime_program *program;
 *   kiln_runtime_outputs *outputs;
 *   if (kiln_runtime_load(bytes, size, NULL, 0, NULL, NULL, &program) ||
 *       kiln_runtime_run(program, kiln_runtime_contents(program)->entries[0], inputs, inputCount, &outputs))
 *     puts(kiln_runtime_error());
 *
 * Every function is thread-safe. One that returns an `int32_t` returns a kiln_runtime_status, and on failure leaves
 * what it would have set as it was. A library is native code that runs in this process: load only one that you trust.
 */
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include "launcher.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_RUNTIME_VERSION 1

enum kiln_runtime_status {
  KILN_RUNTIME_OK = 0,
  /* The library, a name or an array is wrong. */
  KILN_RUNTIME_INVALID_ARGUMENT = 1,
  /* An assert or another check of the program failed. */
  KILN_RUNTIME_CHECK_FAILED = 2,
  /* On the device or on the host. */
  KILN_RUNTIME_OUT_OF_MEMORY = 3,
  /* The driver refused the code, or the code faulted. */
  KILN_RUNTIME_DEVICE_FAILED = 4,
  /* No device here can run the library. */
  KILN_RUNTIME_NO_DEVICE = 5,
  /* What `--jit` left could not be compiled. */
  KILN_RUNTIME_COMPILE_FAILED = 6
};

/* The KILN_RUNTIME_VERSION that the shared library was built with. */
uint32_t kiln_runtime_version(void);

/* Why this thread's last failing call failed. It lasts until the thread's next one. */
const char *kiln_runtime_error(void);

/* ---- This machine ---- */

/* What the target `native` stands for, such as `x86-64-v3`. It lasts as long as the process. */
const char *kiln_runtime_native_target(void);

/* The Vulkan device's `kiln.v1.VulkanEnvironment`, in the binary form of Protocol Buffers. It lasts until the thread
 * next calls this. */
int32_t kiln_runtime_vulkan_environment(const void **bytes, uint64_t *size);

/* ---- Programs ---- */

/* A loaded library and the device that it runs on. */
typedef struct kiln_runtime_program kiln_runtime_program;

/* Answers a `kiln.v1.CompileRequest`, in the binary form of Protocol Buffers, on the thread of a `kiln_runtime_run`.
 * It returns 0 with a library in `reply`, or anything else with a message there. The reply must last until that run
 * returns or the thread asks again. */
typedef int32_t kiln_runtime_compiler(void *user, const void *request, uint64_t requestSize, const void **reply,
                                      uint64_t *replySize);

/* Loads a copy of a library, and opens the first of CUDA, ROCm, Vulkan and the CPU that can run it. Any `targets` limit
 * the choice to their code or, if the library has none yet, to their families. `compiler` gets `user`, and may be null
 * if the library was not built with `--jit`. */
int32_t kiln_runtime_load(const void *library, uint64_t size, const char *const *targets, uint32_t targetCount,
                          kiln_runtime_compiler *compiler, void *user, kiln_runtime_program **program);

/* No other call may be using the program. Its outputs stay valid. Null is ignored. */
void kiln_runtime_unload(kiln_runtime_program *program);

/* These three give what lasts as long as the program. The device's name is for people to read. */
const kiln_contents *kiln_runtime_contents(const kiln_runtime_program *program);
const char *kiln_runtime_device(const kiln_runtime_program *program);
/* An empty name means `main`, or else the only entry. */
int32_t kiln_runtime_find(const kiln_runtime_program *program, const char *name, const kiln_entry **entry);

/* ---- Running ---- */

/* Elements in the host's memory and byte order, in row-major order without gaps. A scalar has rank 0. */
typedef struct kiln_runtime_array {
  uint32_t type; /* kiln_type */
  uint32_t rank;
  const int64_t *sizes;
  /* It needs no alignment, and that of an output has none. */
  const void *data;
} kiln_runtime_array;

/* The results, and then the new contents of each argument whose signature has KILN_WRITTEN. */
typedef struct kiln_runtime_outputs {
  uint32_t count;
  const kiln_runtime_array *arrays;
} kiln_runtime_outputs;

/* Copies the inputs to the device in the layout that the entry wants, calls it, waits, and copies the outputs back. The
 * inputs are never changed. What the program prints has been flushed to standard output. */
int32_t kiln_runtime_run(kiln_runtime_program *program, const kiln_entry *entry, const kiln_runtime_array *inputs,
                         uint32_t inputCount, kiln_runtime_outputs **outputs);

/* Null is ignored. */
void kiln_runtime_release(kiln_runtime_outputs *outputs);

#ifdef __cplusplus
}
#endif

#endif
