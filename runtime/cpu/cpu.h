// The CPU backend. Work is divided in the same way for any number of threads, so results do not
// depend on it.
#pragma once

#include "runtime/kernels/backend.h"

enum { MAX_THREADS = 1024 };

// With 0 threads, it takes as many as there are cores.
Backend cpu_backend(int threads);
// The same without its fast paths: every kernel runs as its portable body.
Backend cpu_plain_backend(int threads);
