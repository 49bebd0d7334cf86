/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Owns the GPU, and receives batches from a ucp_collector:
 *
 *   export UCX_TLS=replay_copy
 *   ucp_learner invitation & ucp_collector invitation
 */

#include "config.h"

#include "ucp_common.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static void
invite(const node_t *node, ucp_mem_h memh, const char *batch, const char *path)
{
    invitation_t invitation = {.batch = (uintptr_t)batch};
    char draft[PATH_MAX];
    size_t key_size;
    FILE *file;
    void *key;

    CHECK(ucp_rkey_pack(node->context, memh, &key, &key_size));
    if ((key_size > sizeof(invitation.key)) ||
        (node->attr.address_length > sizeof(invitation.address))) {
        fail("the address is too long; name fewer transports in UCX_TLS");
    }

    memcpy(invitation.key, key, key_size);
    memcpy(invitation.address, node->attr.address, node->attr.address_length);
    ucp_rkey_buffer_release(key);

    /* Write a draft and rename it, so that the collector never reads a partial
     * file */
    snprintf(draft, sizeof(draft), "%s.draft", path);
    file = fopen(draft, "w");
    if ((file == NULL) ||
        (fwrite(&invitation, sizeof(invitation), 1, file) != 1) ||
        (fclose(file) != 0) || (rename(draft, path) != 0)) {
        fail("cannot write %s: %m", path);
    }
}

int main(int argc, char **argv)
{
    invitation_t reply;
    ucp_mem_h memh;
    unsigned tick;
    node_t node;
    char *batch;

    if (argc != 2) {
        fail("name a file through which to meet the collector");
    }

    learner_start();
    node_open(&node);
    batch = learner_alloc(BATCH_SIZE);
    memh  = node_register(&node, batch, BATCH_SIZE);
    invite(&node, memh, batch, argv[1]);

    node_receive(&node, TAG_ADDRESS, reply.address, sizeof(reply.address));
    node_connect(&node, reply.address);
    remove(argv[1]);

    for (tick = 0; tick < NUM_TICKS; ++tick) {
        if ((tick % 2) == 0) {
            node_receive(&node, TAG_PUTS_DONE, NULL, 0);
        } else {
            node_receive(&node, TAG_BATCH, batch, BATCH_SIZE);
        }

        learner_check(batch, table_first_row(tick) * ROW_SIZE, BATCH_SIZE);
        printf("tick %u: %lu rows are right, in %s memory\n", tick, BATCH_ROWS,
               learner_has_gpu() ? "GPU" : "host");
        node.is_leaving = (tick == (NUM_TICKS - 1));
        node_send(&node, TAG_CONSUMED, NULL, 0);
    }

    node_close(&node, memh);
    return 0;
}
