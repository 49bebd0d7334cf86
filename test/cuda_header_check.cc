/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Compiling this holds the declarations in driver.h against the real cuda.h */

#include "double/cuda_test_api.h"

#include <cuda.h>

#include <type_traits>

/* A handle stands for any pointer; others must lead to as many bytes */
template<typename Ours, typename Theirs> constexpr bool is_alike()
{
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
        if constexpr (std::is_void_v<target> || std::is_function_v<target>) {
            return true;
        } else {
            return sizeof(target) == sizeof(std::remove_pointer_t<Theirs>);
        }
    } else {
        return (sizeof(Ours) == sizeof(Theirs)) &&
               (std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>);
    }
}

template<typename... Ours, typename... Theirs>
constexpr bool is_same_call(int (*)(Ours...), CUresult (*)(Theirs...))
{
    return (is_alike<Ours, Theirs>() && ...);
}

#define CHECK_CONSTANT(_name, _value) static_assert((_name) == (_value));
#define CHECK_FUNCTION(_name, ...) \
    static_assert(is_same_call(static_cast<int (*)(__VA_ARGS__)>(nullptr), \
                               decltype (&_name)(nullptr)), \
                  #_name);

UCT_REPLAY_CU_CONSTANTS(CHECK_CONSTANT)
UCT_REPLAY_CU_FUNCTIONS(CHECK_FUNCTION)

static_assert(sizeof(cuda_vmm_properties) == sizeof(CUmemAllocationProp));
static_assert(sizeof(cuda_vmm_access) == sizeof(CUmemAccessDesc));
