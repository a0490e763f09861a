// Calls a library on an NVIDIA GPU, with this program's own stream and allocator.
//
//   kiln compile axpy.mlir -t compute_80 --emit library -o axpy.so
//   cc on_cuda.c ./axpy.so -I/usr/local/cuda/include -lcuda -o on_cuda && ./on_cuda
//
// This context serves one library on one thread. For several libraries, keep a module for each `binary->id`.
#include "axpy.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Device {
  CUstream stream;
  CUmodule module;
} Device;

static CUstream getStream(kiln_context *context) { return ((Device *)context->user)->stream; }

static const char *toMessage(CUresult result) {
  const char *message = "unknown error";
  if (result == CUDA_SUCCESS)
    return NULL;
  cuGetErrorString(result, &message);
  return message;
}

static void report(kiln_context *context, int32_t status, const char *message) {
  fprintf(stderr, "error %d: %s\n", status, message);
}

static const char *allocate(kiln_context *context, uint64_t bytes, void **address) {
  CUdeviceptr pointer = 0;
  CUresult result = cuMemAllocAsync(&pointer, bytes, getStream(context));
  *address = (void *)pointer;
  return toMessage(result);
}

// Freeing in the stream's order lets the work that is enqueued finish first.
static void release(kiln_context *context, void *address) { cuMemFreeAsync((CUdeviceptr)address, getStream(context)); }

static const char *waitForStream(kiln_context *context) { return toMessage(cuStreamSynchronize(getStream(context))); }

static const char *copy(kiln_context *context, void *to, const void *from, uint64_t bytes, uint32_t direction) {
  CUresult result = cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, getStream(context));
  return result != CUDA_SUCCESS || direction == KILN_ON_DEVICE ? toMessage(result) : waitForStream(context);
}

static const char *fill(kiln_context *context, void *address, uint32_t value, uint32_t elementBytes, uint64_t count) {
  CUdeviceptr pointer = (CUdeviceptr)address;
  return toMessage(elementBytes == 1   ? cuMemsetD8Async(pointer, value, count, getStream(context))
                   : elementBytes == 2 ? cuMemsetD16Async(pointer, value, count, getStream(context))
                                       : cuMemsetD32Async(pointer, value, count, getStream(context)));
}

static const char *launch(kiln_context *context, const kiln_launch *launch) {
  Device *device = context->user;
  CUfunction function = NULL;
  if (launch->cluster[0] != 0)
    return "this context launches no clusters";
  CUresult result = device->module ? CUDA_SUCCESS : cuModuleLoadData(&device->module, launch->binary->code);
  if (result == CUDA_SUCCESS)
    result = cuModuleGetFunction(&function, device->module, launch->kernel->symbol);
  if (result == CUDA_SUCCESS)
    result =
        cuLaunchKernel(function, launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0], launch->block[1],
                       launch->block[2], launch->dynamic_shared_bytes, device->stream, launch->parameters, NULL);
  return toMessage(result);
}

static const char *getGlobal(kiln_context *context, const kiln_binary *binary, uint32_t index, const void *initial,
                             uint64_t bytes, void **address) {
  return "this context keeps no globals";
}

static void require(const char *error) {
  if (error) {
    fprintf(stderr, "error: %s\n", error);
    exit(1);
  }
}

static kiln_value upload(kiln_context *context, const float *elements, int64_t count) {
  kiln_value value = {.type = KILN_F32, .rank = 1, .sizes = {count}};
  require(allocate(context, count * sizeof(float), &value.data));
  require(copy(context, value.data, elements, count * sizeof(float), KILN_TO_DEVICE));
  return value;
}

int main(void) {
  CUcontext primary = NULL;
  Device device = {0};
  require(toMessage(cuInit(0)));
  require(toMessage(cuDevicePrimaryCtxRetain(&primary, 0)));
  require(toMessage(cuCtxSetCurrent(primary)));
  require(toMessage(cuStreamCreate(&device.stream, CU_STREAM_NON_BLOCKING)));
  kiln_context context = {.version = KILN_ABI_VERSION,
                          .family = KILN_CUDA,
                          .user = &device,
                          .report = report,
                          .allocate = allocate,
                          .release = release,
                          .copy = copy,
                          .fill = fill,
                          .launch = launch,
                          .wait = waitForStream,
                          .get_global = getGlobal};

  kiln_value arguments[] = {
      {.type = KILN_F32, .scalar.f32 = 2},
      upload(&context, (float[]){1, 2, 3, 4}, 4),
      upload(&context, (float[]){10, 20, 30, 40}, 4),
  };
  kiln_value result = {0};
  if (kiln_entry_axpy(&context, arguments, &result) != KILN_OK)
    return 1;

  // The entry has only enqueued its kernel. This copy is what waits.
  float out[4];
  require(copy(&context, out, result.data, sizeof(out), KILN_TO_HOST));
  for (int i = 0; i < 4; ++i)
    printf("%g\n", out[i]);
  release(&context, result.data);
  release(&context, arguments[1].data);
  release(&context, arguments[2].data);
  require(waitForStream(&context));
  return 0;
}
