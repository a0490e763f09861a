/// A context that notes each call, counts what is allocated, and fails when it is told to. It runs no kernel. For a
/// GPU's family its memory is the heap, at addresses that crash whoever uses them on the host.
#pragma once

#include "kiln/launcher.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct Recorder {
  kiln_context context;
  /// One letter for each call: Allocate, Release, Launch, Wait, Fill, Global, and for a copy Up, Down or Copy.
  char calls[1024];
  atomic_size_t callCount;
  /// What is allocated, by the context or from the C library.
  atomic_int live;
  /// The most that `live` has been when the context allocated.
  atomic_int mostLive;
  /// If it is above 0, the step with this number fails. A step is a call of the context or an allocation on the host.
  int failingStep;
  atomic_int steps;
  /// What a kernel stores through its last parameter, if it is not 0.
  uint32_t failingAssert;
  void *globals[4];
} Recorder;

/// What this thread's last entry reported, or nothing.
extern _Thread_local char reported[1024];
/// This thread's last launch, and the first bytes of its parameters.
extern _Thread_local kiln_launch launched;
extern _Thread_local uint64_t launchedParameters[16];

void initRecorder(Recorder *recorder, enum kiln_family family);

/// Calls an entry with a fresh list of calls, and checks that it reports once if it fails and otherwise never.
int32_t callEntry(Recorder *recorder, kiln_function *entry, const kiln_value *arguments, kiln_value *results);

/// The same for several threads at once, with no list.
int32_t callConcurrently(Recorder *recorder, kiln_function *entry, const kiln_value *arguments, kiln_value *results);

void *toHost(const Recorder *recorder, const void *address);
void *toDevice(const Recorder *recorder, const void *address);

[[noreturn]] void failCheck(const char *condition, int line);
#define CHECK(condition) ((condition) ? (void)0 : failCheck(#condition, __LINE__))
