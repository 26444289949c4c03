// A few operators address their operand's storage, and the IR has no strides.
#pragma once

#include "ir/fx/reader.h"

// Restates such a node in terms of elements alone. `root` owns the storage of its first operand.
void fx_address_storage(FxReader *r, Node *node, Value *root);
