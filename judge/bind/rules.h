// The rules of a map that have a binding on their left. Nothing here knows of a graph.
#pragma once

#include "ir/binding.h"
#include "ir/tensorio/name_map.h"
#include "ir/tensorio/tensor_set.h"

typedef struct RuleInstance {
    const NameRule *rule;
    const Binding *binding; // of the capture's keys by their full names, which it may lack
    const char *to;
} RuleInstance;

typedef VEC(RuleInstance) RuleInstances;

bool instances_of_rules(Arena *arena, const NameMap *map, const TensorSet *capture,
                        RuleInstances *instances, Error *error);
// Says in the error where the rule is. It returns false.
bool fail_in_rule(const NameMap *map, const NameRule *rule, Error *error);
