/// Calls of kernels.mlir, compiled for compute_80, compute_90 and gfx942 in that order.
#include "Scenario.h"

SCENARIO(launchHasTheModulesSizesAndArguments) {
  kiln_value x = makeRange(6, 0);
  CHECK(CALL("set", NULL, x, makeIndex(2), makeIndex(3)) == KILN_OK && CALLED("L"));
  CHECK(strcmp(launched.kernel->symbol, "set") == 0 && strstr(launched.binary->code, ".entry set("));
  CHECK(memcmp(launched.grid, (uint32_t[]){2, 1, 1}, sizeof(launched.grid)) == 0);
  CHECK(memcmp(launched.block, (uint32_t[]){3, 1, 1}, sizeof(launched.block)) == 0);
  CHECK(launched.cluster[0] == 0 && launched.dynamic_shared_bytes == 0);
  const uint64_t parameters[] = {0x40000000, (uintptr_t)x.data, (uintptr_t)x.data, 0, 6, 1};
  CHECK(launched.kernel->parameter_count == 6 && memcmp(launchedParameters, parameters, sizeof(parameters)) == 0);
}

SCENARIO(emptyLaunchIsSkipped) {
  kiln_value out = {};
  CHECK(CALL("set", NULL, makeRange(0, 0), makeIndex(0), makeIndex(3)) == KILN_OK && CALLED(""));
  CHECK(CALL("set", NULL, makeRange(0, 0), makeIndex(3), makeIndex(0)) == KILN_OK && CALLED(""));
  CHECK(CALL("enqueue", &out, makeRange(0, 0)) == KILN_OK && CALLED(""));
}

SCENARIO(launchBeyondTheTargetsLimitsIsRefused) {
  kiln_value x = makeRange(1, 0);
  CHECK(CALL("set", NULL, x, makeIndex(INT32_MAX), makeIndex(1024)) == KILN_OK && CALLED("L"));
  CHECK(CALL("set", NULL, x, makeIndex(1), makeIndex(1025)) == KILN_CHECK_FAILED && CALLED("") && REPORTED("1024"));
  CHECK(CALL("set", NULL, x, makeIndex((1L << 32) + 1), makeIndex(1)) == KILN_CHECK_FAILED && REPORTED("2147483647"));
  CHECK(CALL("set", NULL, x, makeIndex(-1), makeIndex(1)) == KILN_CHECK_FAILED && REPORTED("grid of -1"));
}

SCENARIO(workIsEnqueuedWithoutWaiting) {
  kiln_value out = {};
  CHECK(CALL("enqueue", &out, makeRange(4, 0)) == KILN_OK && CALLED("AAFLCR"));
  releaseResult(&out);
}

SCENARIO(onlyAWaitOrAReadBackBlocks) {
  kiln_value first = {};
  CHECK(CALL("wait", NULL, makeRange(4, 0)) == KILN_OK && CALLED("LW"));
  CHECK(CALL("first", &first, makeRange(4, 7)) == KILN_OK && CALLED("LD") && first.scalar.f32 == 7);
}

static const char *(*launchAsUsual)(kiln_context *, const kiln_launch *);

static const char *launchAndFailCheck(kiln_context *context, const kiln_launch *launch) {
  recorder.failingAssert = strcmp(launch->kernel->symbol, "check") == 0;
  return launchAsUsual(context, launch);
}

SCENARIO(failedAssertOfAKernelEndsTheCall) {
  kiln_value out = {};
  launchAsUsual = recorder.context.launch;
  recorder.context.launch = launchAndFailCheck;
  CHECK(CALL("checked", &out, makeRange(4, 0)) == KILN_CHECK_FAILED && strcmp(reported, "it is not a number") == 0);
  CHECK(CALLED("AAFLCRAFLDRR") && !out.data);
}

SCENARIO(anyFailingStepOfALaunchLeaksNothing) {
  kiln_value out = {};
  CHECK(failEachStep("checked", (kiln_value[]){makeRange(4, 0)}, &out, 1) > 10 && CALLED("AAFLCRAFLDLWR"));
  releaseResult(&out);
}

static const char *preferNewer(kiln_context *, const kiln_binary *binary, int32_t *rating) {
  CHECK(binary->family == KILN_CUDA);
  *rating = strcmp(binary->target, "compute_90") == 0;
  return NULL;
}

static const char *refuseAll(kiln_context *, const kiln_binary *, int32_t *) { return "the device is older"; }

static bool launches(const char *target, const char *code) {
  return CALL("wait", NULL, makeRange(1, 0)) == KILN_OK && strcmp(launched.binary->target, target) == 0 &&
         strstr(launched.binary->code, code);
}

SCENARIO(contextChoosesAmongTheTargets) {
  CHECK(library->binary_count == 3 && strcmp(library->binaries[0]->id, library->binaries[1]->id) != 0);
  CHECK(launches("compute_80", ".target sm_80"));
  recorder.context.rate = preferNewer;
  CHECK(launches("compute_90", ".target sm_90"));
  recorder.context.rate = refuseAll;
  CHECK(CALL("wait", NULL, makeRange(1, 0)) == KILN_UNSUPPORTED && REPORTED("compute_90: the device is older"));
  initRecorder(&recorder, KILN_ROCM);
  CHECK(launches("gfx942", "\177ELF"));
}
