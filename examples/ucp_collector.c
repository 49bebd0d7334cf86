/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Feeds a ucp_learner from a replay table. It never touches a GPU. */

#include "config.h"

#include "ucp_common.h"

#include <stdio.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 60

static void read_invitation(const char *path, invitation_t *invitation)
{
    FILE *file = NULL;
    unsigned tries;

    for (tries = 0; (file == NULL) && (tries < (100 * TIMEOUT_SECONDS));
         ++tries) {
        usleep(10000);
        file = fopen(path, "r");
    }

    if ((file == NULL) ||
        (fread(invitation, sizeof(*invitation), 1, file) != 1)) {
        fail("no learner has written %s", path);
    }

    fclose(file);
}

/* Posts one put for each row. These rows are adjacent, but the transport
 * batches scattered ones too. */
static void
put_rows(node_t *node, const char *rows, uint64_t batch, ucp_rkey_h key)
{
    ucs_status_ptr_t request;
    size_t offset;

    for (offset = 0; offset < BATCH_SIZE; offset += ROW_SIZE) {
        request = ucp_put_nbx(node->ep, rows + offset, ROW_SIZE, batch + offset,
                              key, &plain);
        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        } else {
            CHECK(UCS_PTR_STATUS(request));
        }
    }

    /* The flush completes when the rows are on the learner's GPU, and reports
     * any failure */
    CHECK(node_wait(node, ucp_ep_flush_nbx(node->ep, &plain)));
}

int main(int argc, char **argv)
{
    invitation_t invitation;
    char *table, *rows;
    ucp_mem_h memh;
    ucp_rkey_h key;
    unsigned tick;
    node_t node;

    if (argc != 2) {
        fail("name the file that the learner writes");
    }

    table = table_create();
    node_open(&node);
    /* Registering lets the learner map the table, so that its GPU reads the
     * rows in place */
    memh = node_register(&node, table, TABLE_ROWS * ROW_SIZE);

    read_invitation(argv[1], &invitation);
    node_connect(&node, invitation.address);
    CHECK(ucp_ep_rkey_unpack(node.ep, invitation.key, &key));
    node_send(&node, TAG_ADDRESS, node.attr.address, node.attr.address_length);

    /* Alternate between two ways to move a batch: a put for each row, and a
     * single send */
    for (tick = 0; tick < NUM_TICKS; ++tick) {
        rows = table + (table_first_row(tick) * ROW_SIZE);
        if ((tick % 2) == 0) {
            put_rows(&node, rows, invitation.batch, key);
            node_send(&node, TAG_PUTS_DONE, NULL, 0);
        } else {
            node_send(&node, TAG_BATCH, rows, BATCH_SIZE);
        }

        node.is_leaving = (tick == (NUM_TICKS - 1));
        node_receive(&node, TAG_CONSUMED, NULL, 0);
    }

    ucp_rkey_destroy(key);
    node_close(&node, memh);
    return 0;
}
