// Loops on several threads.
#pragma once

#include <stdint.h>

typedef void (*RangeTask)(void *context, int64_t begin, int64_t end);

// Calls `task` on each run of `grain` items of [0, count), in any order, on up to `threads`
// threads. The runs do not depend on how many there are.
void parallel_for(int threads, int64_t count, int64_t grain, RangeTask task, void *context);
// Those that this process may use.
int parallel_core_count(void);
