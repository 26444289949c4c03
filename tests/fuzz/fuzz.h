// What the fuzz targets share. tests/fuzz/run says what each must hold.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"
#include "runtime/kernels/backend.h"

// Larger tensors are legal and only slow, so the targets leave their elements alone.
enum { MOST_ELEMENTS = 1 << 14 };

// libFuzzer's interface.
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

// targets.c. Ends the process unless an invariant holds.
void expect(bool holds, const char *invariant, const char *detail);
void expect_same_text(const char *a, const char *b, const char *invariant);

// scratch.c. The folder is this process's own, and no file outside it can be read.
void scratch_create(void);
const char *scratch_path(const char *name);
// Returns its path.
const char *scratch_write(const char *name, Bytes content);

// models.c
void fuzz_model(Bytes input);
void expect_text_round_trip(const Model *model);
bool model_has_small_tensors(const Model *model);

// tensors.c
void fuzz_tensors(Bytes input);
void fuzz_pickle(Bytes input);
void fuzz_folder(Bytes input);
void fuzz_golden_logits(Bytes input);

// syntax.c
void fuzz_syntax(Bytes input);

// graphs.c. One thread, which runs out of memory when a graph asks for much of that or of time.
Backend frugal_backend(void);
void fuzz_graph(Bytes input);
