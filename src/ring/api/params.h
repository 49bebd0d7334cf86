/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Reading and writing the public structures that have a field_mask */

#ifndef UCX_REPLAY_RING_API_PARAMS_H_
#define UCX_REPLAY_RING_API_PARAMS_H_

#include <stddef.h>

/* A member of the parameters, or a default if they are NULL or lack the field
 */
#define RING_PARAM(_params, _field, _member, _default) \
    ((((_params) != NULL) && ((_params)->field_mask & (_field))) ? \
             (_params)->_member : \
             (_default))

/* Sets a member of the attributes, if the caller asked for its field */
#define RING_ATTR(_attr, _field, _member, _value) \
    do { \
        if ((_attr)->field_mask & (_field)) { \
            (_attr)->_member = (_value); \
        } \
    } while (0)

/* A mask of the bit _last and all lower bits */
#define RING_BITS_TO(_last) ((2ul * (_last)) - 1)

#endif
