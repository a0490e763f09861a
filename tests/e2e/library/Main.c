/// Usage: PROGRAM LIBRARY SCENARIO
#include "Scenario.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

Recorder recorder;
const kiln_contents *library;
static void *handle;

kiln_function *findEntry(const char *name) {
  char symbol[64];
  snprintf(symbol, sizeof(symbol), "kiln_entry_%s", name);
  kiln_function *entry = (kiln_function *)dlsym(handle, symbol);
  CHECK(entry);
  return entry;
}

kiln_value makeRange(int64_t count, float first) {
  float *elements = count ? aligned_alloc(64, (count * sizeof(float) + 63) / 64 * 64) : NULL;
  for (int64_t i = 0; i < count; ++i)
    elements[i] = first + i;
  return (kiln_value){KILN_F32, .data = count ? toDevice(&recorder, elements) : NULL, .rank = 1, .sizes = {count}};
}

kiln_value makeIndex(int64_t value) { return (kiln_value){KILN_I64, .scalar.i64 = value}; }

float *getFloats(const kiln_value *value) { return toHost(&recorder, value->data); }

void releaseResult(const kiln_value *value) { recorder.context.release(&recorder.context, value->data); }

int failEachStep(const char *name, const kiln_value *arguments, kiln_value *results, size_t resultCount) {
  kiln_value before[resultCount];
  memcpy(before, results, sizeof(before));
  for (recorder.failingStep = 1;; ++recorder.failingStep) {
    int32_t status = callEntry(&recorder, findEntry(name), arguments, results);
    if (recorder.steps < recorder.failingStep) {
      CHECK(status == KILN_OK);
      return recorder.steps;
    }
    CHECK(status == KILN_OUT_OF_MEMORY || status == KILN_DEVICE_FAILED);
    CHECK(REPORTED("it was told to fail %s") || (status == KILN_OUT_OF_MEMORY && REPORTED("out of memory")));
    CHECK(recorder.live == 0);
    CHECK(memcmp(before, results, sizeof(before)) == 0);
  }
}

int main(int count, char **words) {
  CHECK(count == 3);
  handle = dlopen(words[1], RTLD_NOW);
  if (!handle)
    failCheck(dlerror(), __LINE__);
  library = dlsym(handle, "kiln_library");
  void (*scenario)(void) = (void (*)(void))dlsym(dlopen(NULL, RTLD_NOW), words[2]);
  CHECK(library && scenario);
  initRecorder(&recorder, library->binary_count ? library->binaries[0]->family : KILN_CPU);
  scenario();
  CHECK(recorder.live == 0);
  return 0;
}
