#include "Recorder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// With this bit, an address is no user's on x86-64 or aarch64.
static const uintptr_t kDeviceBit = 1UL << 55;

_Thread_local char reported[1024];
_Thread_local kiln_launch launched;
_Thread_local uint64_t launchedParameters[16];
static _Thread_local int32_t reportedStatus;
static _Thread_local const char *lastCalls = "";
/// Set while this thread is in an entry.
static _Thread_local Recorder *current;

void failCheck(const char *condition, int line) {
  current = NULL;
  fprintf(stderr, "line %d: %s\ncalls: %s\nreported: %s\n", line, condition, lastCalls, reported);
  exit(1);
}

void *toHost(const Recorder *recorder, const void *address) {
  CHECK(!address || ((uintptr_t)address & kDeviceBit) == (recorder->context.family == KILN_CPU ? 0 : kDeviceBit));
  return (void *)((uintptr_t)address & ~kDeviceBit);
}

void *toDevice(const Recorder *recorder, const void *address) {
  return (void *)((uintptr_t)address | (recorder->context.family == KILN_CPU ? 0 : kDeviceBit));
}

static bool stepFails(Recorder *recorder) { return ++recorder->steps == recorder->failingStep; }

// The C library's allocator, as an entry sees it.
void *__libc_memalign(size_t alignment, size_t bytes);
void *__libc_realloc(void *address, size_t bytes);
void __libc_free(void *address);

void *aligned_alloc(size_t alignment, size_t bytes) {
  if (current && stepFails(current))
    return NULL;
  if (current)
    ++current->live;
  return __libc_memalign(alignment, bytes);
}

void *malloc(size_t bytes) { return aligned_alloc(16, bytes); }

void *calloc(size_t count, size_t bytes) {
  void *address = aligned_alloc(16, count * bytes);
  return address ? memset(address, 0, count * bytes) : NULL;
}

void *realloc(void *address, size_t bytes) {
  return !address ? malloc(bytes) : current && stepFails(current) ? NULL : __libc_realloc(address, bytes);
}

void free(void *address) {
  if (current && address)
    --current->live;
  __libc_free(address);
}

static Recorder *note(kiln_context *context, char letter) {
  Recorder *recorder = context->user;
  size_t position = recorder->callCount++;
  if (position + 1 < sizeof(recorder->calls))
    recorder->calls[position] = letter;
  return recorder;
}

static const char kFailure[] = "it was told to fail %s";

static void report(kiln_context *, int32_t status, const char *message) {
  CHECK(reportedStatus == KILN_OK && status != KILN_OK && *message);
  reportedStatus = status;
  snprintf(reported, sizeof(reported), "%s", message);
}

static const char *allocate(kiln_context *context, uint64_t bytes, void **address) {
  Recorder *recorder = note(context, 'A');
  CHECK(bytes > 0);
  if (stepFails(recorder))
    return kFailure;
  const int live = ++recorder->live;
  if (live > recorder->mostLive)
    recorder->mostLive = live;
  *address = toDevice(recorder, memset(__libc_memalign(64, bytes), 0xFF, bytes));
  return NULL;
}

static void release(kiln_context *context, void *address) {
  Recorder *recorder = note(context, 'R');
  CHECK(address);
  --recorder->live;
  __libc_free(toHost(recorder, address));
}

static const char *copy(kiln_context *context, void *to, const void *from, uint64_t bytes, uint32_t direction) {
  Recorder *recorder = note(context, direction == KILN_TO_DEVICE ? 'U' : direction == KILN_TO_HOST ? 'D' : 'C');
  CHECK(bytes > 0);
  if (stepFails(recorder))
    return kFailure;
  memcpy(direction == KILN_TO_HOST ? to : toHost(recorder, to),
         direction == KILN_TO_DEVICE ? from : toHost(recorder, from), bytes);
  return NULL;
}

static const char *fill(kiln_context *context, void *address, uint32_t value, uint32_t elementBytes, uint64_t count) {
  Recorder *recorder = note(context, 'F');
  CHECK(count > 0);
  if (stepFails(recorder))
    return kFailure;
  for (uint64_t i = 0; i < count; ++i)
    memcpy((char *)toHost(recorder, address) + i * elementBytes, &value, elementBytes);
  return NULL;
}

static const char *launch(kiln_context *context, const kiln_launch *launch) {
  Recorder *recorder = note(context, 'L');
  if (stepFails(recorder))
    return kFailure;
  launched = *launch;
  const uint32_t count = launch->kernel->parameter_count;
  CHECK(count <= 16);
  memset(launchedParameters, 0, sizeof(launchedParameters));
  for (uint32_t i = 0; i < count; ++i)
    memcpy(&launchedParameters[i], launch->parameters[i], launch->kernel->parameters[i].size);
  if (recorder->failingAssert)
    *(uint32_t *)toHost(recorder, (void *)launchedParameters[count - 1]) = recorder->failingAssert;
  return NULL;
}

static const char *waitForStream(kiln_context *context) { return stepFails(note(context, 'W')) ? kFailure : NULL; }

static const char *getGlobal(kiln_context *context, const kiln_binary *, uint32_t index, const void *initial,
                             uint64_t bytes, void **address) {
  Recorder *recorder = note(context, 'G');
  CHECK(index < 4);
  if (stepFails(recorder))
    return kFailure;
  if (!recorder->globals[index])
    recorder->globals[index] = memcpy(__libc_memalign(64, bytes), initial, bytes);
  *address = toDevice(recorder, recorder->globals[index]);
  return NULL;
}

void initRecorder(Recorder *recorder, enum kiln_family family) {
  *recorder = (Recorder){.context = {KILN_ABI_VERSION, family, recorder, report, NULL, allocate, release}};
  if (family == KILN_CPU)
    return;
  recorder->context.copy = copy;
  recorder->context.fill = fill;
  recorder->context.launch = launch;
  recorder->context.wait = waitForStream;
  recorder->context.get_global = getGlobal;
}

int32_t callConcurrently(Recorder *recorder, kiln_function *entry, const kiln_value *arguments, kiln_value *results) {
  reportedStatus = KILN_OK;
  reported[0] = 0;
  current = recorder;
  int32_t status = entry(&recorder->context, arguments, results);
  current = NULL;
  CHECK(status == reportedStatus);
  return status;
}

int32_t callEntry(Recorder *recorder, kiln_function *entry, const kiln_value *arguments, kiln_value *results) {
  lastCalls = memset(recorder->calls, 0, sizeof(recorder->calls));
  recorder->callCount = 0;
  recorder->steps = 0;
  return callConcurrently(recorder, entry, arguments, results);
}
