/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Writing a client's atomic operations to the FIFO */

#include "config.h"

#include "client.h"

/* The result comes back as the data of a get does */
static ucs_status_t
uct_replay_client_expect_result(uct_replay_client_t *client,
                                const uct_replay_amo_request_t *request)
{
    const uct_replay_amo_t *amo = &request->amo;
    const uct_replay_mem_t *mem;
    uct_replay_side_t local;
    ucs_status_t status;

    if (!uct_replay_client_has_get(client) ||
        !uct_replay_client_has_pending_op(client)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_replay_side_init(&local, "local", client->mem_cache);
    status = uct_replay_side_resolve(&local, NULL, request->result_addr,
                                     amo->size, &mem);
    if (status != UCS_OK) {
        return status;
    }

    *uct_replay_client_get_at(client, client->next_get++) =
            (uct_replay_get_t){.position     = client->conn.tx.tail,
                               .remote_start = amo->address,
                               .remote_addr  = amo->address,
                               .local_addr   = request->result_addr,
                               .length       = amo->size,
                               .mem          = *mem};
    return UCS_OK;
}

ucs_status_t uct_replay_client_amo(uct_replay_client_t *client,
                                   const uct_replay_amo_request_t *request)
{
    const uct_replay_amo_t *amo = &request->amo;
    const int fetches           = (request->result_addr != 0);
    uct_replay_tx_t *tx         = &client->conn.tx;
    const uint64_t start        = tx->tail;
    ucs_status_t status;

    status = UCT_REPLAY_STEPS(
            uct_replay_client_check_remote(request->rkey, amo->address,
                                           amo->size),
            uct_replay_client_admit_elem(client),
            fetches ? uct_replay_client_expect_result(client, request) :
                      UCS_OK);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_tx_push(
            tx,
            (uct_replay_hdr_t){.type    = fetches ? UCT_REPLAY_ELEM_FETCH :
                                                    UCT_REPLAY_ELEM_AMO,
                               .id      = amo->op,
                               .length  = amo->size,
                               .key     = request->rkey ^ client->key_mask,
                               .address = amo->address,
                               .value   = amo->value,
                               .compare = amo->compare},
            1);
    uct_replay_tx_commit(tx);
    client->rma_end = tx->tail;
    uct_replay_client_await(client);
    if (!fetches) {
        return UCS_OK;
    }

    client->get_end = tx->tail;
    uct_replay_client_add_pending_op(
            client, (uct_replay_pending_op_t){.comp  = request->comp,
                                              .start = start,
                                              .end   = tx->tail});
    return UCS_INPROGRESS;
}
