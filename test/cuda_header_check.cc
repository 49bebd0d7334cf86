/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Compile-time check that the declarations in driver.h match the real cuda.h */

#include "mock/cuda_test_api.h"

#include <cuda.h>

#include <cstddef>
#include <type_traits>

/* Whether two parameter types are compatible. Our void and function pointers
 * match any pointer. Other pointers must point to types of the same size. */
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
#if CUDA_VERSION >= 12050
UCT_REPLAY_CU_LATER_FUNCTIONS(CHECK_FUNCTION)
#endif

#define CHECK_MEMBER(_ours, _our_member, _theirs, _their_member) \
    static_assert((sizeof(_ours) == sizeof(_theirs)) && \
                  (offsetof(_ours, _our_member) == \
                   offsetof(_theirs, _their_member)))

CHECK_MEMBER(uct_replay_cu_allocation_t, handle_types, CUmemAllocationProp,
             requestedHandleTypes);
CHECK_MEMBER(uct_replay_cu_allocation_t, location.ordinal, CUmemAllocationProp,
             location.id);
CHECK_MEMBER(uct_replay_cu_access_t, flags, CUmemAccessDesc, flags);
CHECK_MEMBER(uct_replay_cu_external_memory_t, handle.fd,
             CUDA_EXTERNAL_MEMORY_HANDLE_DESC, handle.fd);
CHECK_MEMBER(uct_replay_cu_external_memory_t, size,
             CUDA_EXTERNAL_MEMORY_HANDLE_DESC, size);
CHECK_MEMBER(uct_replay_cu_external_memory_t, flags,
             CUDA_EXTERNAL_MEMORY_HANDLE_DESC, flags);
CHECK_MEMBER(uct_replay_cu_external_buffer_t, size,
             CUDA_EXTERNAL_MEMORY_BUFFER_DESC, size);
CHECK_MEMBER(uct_replay_cu_external_semaphore_t, handle.fd,
             CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC, handle.fd);
CHECK_MEMBER(uct_replay_cu_semaphore_step_t, value,
             CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS, params.fence.value);
CHECK_MEMBER(uct_replay_cu_semaphore_step_t, value,
             CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS, params.fence.value);
