/// Calls of tensors.mlir, built with `--jit`. test_jit.py has sent the library's request to the service, and has put
/// the reply beside it.
#include "Scenario.h"

#include <dlfcn.h>

static const kiln_contents *compiled;
static int compiles;

static const char *compile(kiln_context *, const kiln_source *source, const kiln_contents **contents) {
  CHECK(source == library->source && strlen(source->id) == 64);
  ++compiles;
  *contents = compiled;
  return NULL;
}

static const char *refuse(kiln_context *, const kiln_source *, const kiln_contents **) { return "the %s is down"; }

static void loadCompiled(void) {
  void *handle = dlopen("./compiled.so", RTLD_NOW);
  CHECK(handle);
  compiled = dlsym(handle, "kiln_library");
  CHECK(compiled != library && !compiled->source);
  recorder.context.compile = compile;
}

SCENARIO(firstCallRunsWhatTheContextHasCompiled) {
  kiln_value x = makeRange(3, 1), out = {};
  CHECK(library->binary_count == 0);
  CHECK(CALL("add", &out, x, x) == KILN_UNSUPPORTED && REPORTED("compile"));
  recorder.context.compile = refuse;
  CHECK(CALL("add", &out, x, x) == KILN_UNSUPPORTED && REPORTED("the %s is down") && !out.data);
  loadCompiled();
  CHECK(CALL("add", &out, x, makeRange(4, 0)) == KILN_CHECK_FAILED && REPORTED("[3] and [4]"));
  CHECK(CALL("reverse", &out, x) == KILN_OK && getFloats(&out)[0] == 3 && compiles == 2);
  releaseResult(&out);
}

/// No kernel runs, so no memory need be behind it.
static kiln_value pretend(uintptr_t number, int64_t count) {
  return (kiln_value){KILN_F32, .data = toDevice(&recorder, (void *)(number << 40)), .rank = 1, .sizes = {count}};
}

static int32_t addPretended(int64_t count) {
  kiln_value out = pretend(3, count);
  return CALL("add", &out, pretend(1, count), pretend(2, count));
}

SCENARIO(onlyALargeTensorRunsTheWideKernels) {
  CHECK(addPretended(1L << 32) == KILN_UNSUPPORTED && REPORTED("compile") && CALLED(""));
  loadCompiled();
  CHECK(addPretended(1L << 30) == KILN_OK && CALLED("L") && launched.binary == library->binaries[0] && compiles == 0);
  for (int64_t count = 1L << 31; count < 1L << 34; count = 2 * count + 1)
    CHECK(addPretended(count) == KILN_OK && CALLED("L") && launched.binary == compiled->binaries[0]);
  CHECK(addPretended(5) == KILN_OK && launched.binary == library->binaries[0]);
}

SCENARIO(largeTensorIsRefusedByNarrowKernels) {
  CHECK(addPretended(1L << 30) == KILN_OK && CALLED("L"));
  CHECK(addPretended(1L << 31) == KILN_CHECK_FAILED && CALLED("") && REPORTED("--index-bits"));
}
