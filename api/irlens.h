/* libirlens: load a model, print it, run passes, diff two, check a capture, write one, and run any
 * of the program's commands.
 * docs/reference/library.md is the manual.
 *
 * Ownership. What a function makes, it gives through its last argument, and that is NULL after
 * IRLENS_ERROR. Free it with the function of its kind, which also takes NULL. No handle depends on
 * another, so they may be freed in any order. No argument is kept after a call has returned.
 *
 * Threads. A handle serves one call at a time, from any thread. Calls that share none may overlap.
 */
#ifndef IRLENS_H
#define IRLENS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* The program's exit codes. */
typedef enum irlens_status {
    IRLENS_OK = 0,        /* done, and nothing was found */
    IRLENS_FINDINGS = 1,  /* a value is wrong, or the graphs differ */
    IRLENS_ERROR = 2,     /* it could not be done: irlens_error says why */
    IRLENS_INCOMPLETE = 3 /* nothing was found, but not everything could be checked */
} irlens_status;

typedef struct irlens_context irlens_context;
typedef struct irlens_model irlens_model;
typedef struct irlens_report irlens_report;
typedef struct irlens_capture irlens_capture;

/* Of the library that is running, such as "0.1.0". */
const char *irlens_version(void);

/* A context holds the options, and what the last call on it had to say. */

/* NULL if there is no memory. Any call with a NULL context gives IRLENS_ERROR. */
irlens_context *irlens_context_new(void);
void irlens_context_free(irlens_context *context);

/* Sets an option for later calls, or with a NULL value gives it back its default. Each of the
 * program's flags is an option, without its dashes: "precision", "rtol", "drift", "format", "o"...
 * It means what the flag does, and a call ignores those that its command does not take. A flag with
 * no value takes "true" or "false". An unknown name or a bad value is an error.
 *
 * Two defaults differ: "device" is "cpu", and "color" is "never". Of the functions on one model,
 * print takes "threads", and run_passes also "dump-dir" and "dump-changed". */
irlens_status irlens_set(irlens_context *context, const char *name, const char *value);

/* Gives an option one more value, as repeating its flag does: a second "dim", or "atol". */
irlens_status irlens_add(irlens_context *context, const char *name, const char *value);

/* Both are safe to print, are empty and not NULL when there is nothing to say, and last until the
 * next call on the context. The error is one line, and each warning is a line with its newline. */
const char *irlens_error(const irlens_context *context);
const char *irlens_warnings(const irlens_context *context);

/* Models: ONNX, a .pt2 or its JSON, or IR text. */

/* The model's files are mapped, and must not be changed in place until it is freed. */
irlens_status irlens_model_load(irlens_context *context, const char *path, irlens_model **model);
void irlens_model_free(irlens_model *model);

/* Its IR text, to be freed with irlens_text_free. */
irlens_status irlens_model_print(irlens_context *context, irlens_model *model, char **text);
void irlens_text_free(char *text);

/* As ONNX if the name ends in .onnx, and otherwise as IR text. Never over the model's own files. */
irlens_status irlens_model_save(irlens_context *context, irlens_model *model, const char *path);

/* Rewrites the model with "a,b{key=value}", or with the default passes for NULL. The pass `exec`
 * runs a shell command, so take the list only from someone you trust. A list that cannot be read
 * leaves the model as it was. After a pass has failed, the model can only be freed. */
irlens_status irlens_model_run_passes(irlens_context *context, irlens_model *model,
                                      const char *passes);

/* Judging. These three alone give IRLENS_FINDINGS or IRLENS_INCOMPLETE, and make a report with
 * every status but IRLENS_ERROR. `report` may be NULL if the status is enough. */

irlens_status irlens_diff(irlens_context *context, irlens_model *a, irlens_model *b,
                          irlens_report **report);

/* `capture` is a file or a folder of tensors. If it is not of this model, nothing is judged: the
 * status is IRLENS_INCOMPLETE, and irlens_error says why. */
irlens_status irlens_check(irlens_context *context, irlens_model *model, const char *capture,
                           irlens_report **report);

/* Runs any of the program's commands but `capture`, on operands as the program takes them. An
 * operand that is left out is NULL. For "opt", trust the option "passes" as you would a shell. */
irlens_status irlens_command(irlens_context *context, const char *command, const char *first,
                             const char *second, irlens_report **report);

/* The text is what the program prints, in the form that "format" chose. irlens_diff and
 * irlens_check also give the JSON, and after irlens_command that is empty. Both last as long as the
 * report. */
const char *irlens_report_text(const irlens_report *report);
const char *irlens_report_json(const irlens_report *report);
void irlens_report_free(irlens_report *report);

/* Writing a capture. It goes to disk as it grows, and at most 32 MB of tensors wait in memory. */

/* Makes the folder, or removes the capture that it had. It removes no other file. */
irlens_status irlens_capture_open(irlens_context *context, const char *folder,
                                  irlens_capture **capture);

/* Adds to the metadata, before the first tensor: "graph", "framework", "tf32_matmul" and so on. */
irlens_status irlens_capture_describe(irlens_context *context, irlens_capture *capture,
                                      const char *key, const char *value);

/* Records a tensor under its name in the model. Add them in the order of execution.
 *
 * `dtype` is spelt as in IR text: "f32", "bf16", "f8e4m3fn", "i64", "bool"... `elements` is host
 * memory in row-major order, with those under a byte packed from the low bits up. `size` is in
 * bytes, and must agree with the dtype and the shape. */
irlens_status irlens_capture_add(irlens_context *context, irlens_capture *capture, const char *name,
                                 const char *dtype, size_t rank, const int64_t *shape,
                                 const void *elements, size_t size);

/* Writes out what is waiting. A tensor that comes later begins another run of the model. */
irlens_status irlens_capture_end_step(irlens_context *context, irlens_capture *capture);

/* Writes out what is waiting, and frees the capture whatever the status. If any earlier call on the
 * capture failed, this fails with the first cause, so it is the only one that must be checked. */
irlens_status irlens_capture_close(irlens_context *context, irlens_capture *capture);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
