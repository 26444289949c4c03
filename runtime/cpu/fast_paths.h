// Faster forms of the kernels that take the time. They work on tiles that stay in cache.
#pragma once

#include "runtime/kernels/backend.h"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("avx2", "default"))) // chosen at run time
#define WIDELY_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#define WIDELY_VECTORISED
#endif

enum { TILE = 256, WORTH_A_THREAD = 1 << 14 }; // both in elements

// tile.c: `count` elements that lie `stride` apart, from `position`.
void row_load(const View *view, int64_t position, int64_t stride, int64_t count,
              Cell *restrict cells);
// Elements [first, first + count) of a view that has been coalesced. They are either copied into
// `room`, or returned where they lie.
const Cell *tile_load(const View *view, int64_t first, int64_t count, Cell *room);
void tile_store(const View *view, int64_t first, int64_t count, const Cell *cells);

void cpu_map(const MapArgs *args, int64_t items, int threads);
// These two are for floating-point inputs. cpu_reduce takes FN_ADD and FN_MAX.
void cpu_reduce(const ReduceArgs *args, int64_t items, int threads);
// False if there is not enough memory.
bool cpu_matmul(const Backend *backend, const MatmulArgs *args);
void cpu_score(const ScoreArgs *args, int threads);
