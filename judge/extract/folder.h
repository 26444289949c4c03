// A case on disk. No file of it names anything outside the folder.
#pragma once

#include "ir/base/output_folder.h"
#include "judge/extract/case.h"

#define CASE_CAPTURE "capture.safetensors"
#define CASE_SCRIPT "repro.py"
#define CASE_README "README.md"
// Of an ONNX case.
#define CASE_ONNX "model.onnx"
#define CASE_TEST_DATA "test_data_set_0"
#define CASE_ACTUAL "actual.pb"
// Of an FX case.
#define CASE_TEXT "model.irl"
#define CASE_WEIGHTS "weights.safetensors"
#define CASE_EXPECTED "expected.safetensors"

// The path of the model in `folder`, or NULL if that is no case.
const char *case_folder_model(Arena *arena, const char *folder);
// `path` itself, unless it is a case: the rest of its tensors are what should have come out.
const char *capture_to_judge(Arena *arena, const char *path);
// Fails unless the folder is new, empty, or an earlier case. The caller closes it either way.
bool case_folder_open(OutputFolder *folder, const char *path, Error *error);
// Writes all but the README, into a folder that has begun. The tensors that the case shares with
// its source are from then on known to be in that folder.
bool case_save(Case *c, OutputFolder *folder, Error *error);
