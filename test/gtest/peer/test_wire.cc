/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* All that a peer sends is checked: its FIFO elements, control messages,
 * address and keys. */

#include "partner.h"
#include "raw_peer.h"
#include "seeds.h"

#include <cstring>
#include <random>
#include <sys/socket.h>
#include <sys/wait.h>

static constexpr size_t MARGIN = 4 * KIB, SIZE = 64 * KIB;

class wire : public engine_test {
protected:
    void SetUp() override
    {
        engine_test::SetUp();
        whole  = unregistered(target_kind(), SIZE + (2 * MARGIN));
        inside = {whole.memory, MARGIN,
                  e->register_range(whole.memory->at(MARGIN), SIZE)};
    }

    /* A well-formed header for the start of the registered range */
    wire_header valid(elem_type type, uint32_t length = 100) const
    {
        return {type,
                0,
                uint16_t((type == elem_type::MESSAGE) ? entity::AM_ID : 0),
                length,
                inside.keys.rkey,
                inside.address(),
                0};
    }

    ucs_status_t wait_for_end(const raw_peer &raw) const
    {
        std::optional<ucs_status_t> status;

        e->wait([&] { return (status = raw.bye_status()).has_value(); });
        return status.value_or(UCS_OK);
    }

    /* Expects a client that misbehaves to be disconnected, with the cause
     * logged */
    void expect_refusal(const std::string &cause,
                        const std::function<void(raw_peer &)> &misbehave)
    {
        raw_peer raw(*e, false);

        SCOPED_TRACE(cause);
        misbehave(raw);
        raw.send({});
        EXPECT_NE(UCS_OK, wait_for_end(raw));
        expect_log(cause);
    }

    void expect_refusal(const std::string &cause, const wire_header &header)
    {
        expect_refusal(cause, [&](raw_peer &raw) {
            raw.send_fifo();
            raw.write(header);
        });
    }

    /*
     * Usually returns the right value, and sometimes one at or near a boundary
     */
    uint64_t near(uint64_t right)
    {
        const uint64_t edges[] = {0,        right + SIZE, SIZE,    8256,
                                  16 * MIB, 1ul << 32,    random()};

        return (random() % 12 != 0) ? right :
                                      (edges[random() % std::size(edges)] +
                                       (random() % 129) - 64);
    }

    void
    write_noise(raw_peer &raw, elem_type type, uint64_t address, size_t length)
    {
        wire_header header = valid(type);

        if (type == elem_type::MAP) {
            raw.send({WIRE_VERSION, ctrl_type::SHARED_FILE},
                     raw_peer::make_file(near(SIZE) % MIB, random() % 2));
            address = SIZE;
        }

        header = {elem_type(near(uint8_t(type))),
                  uint8_t(near(type == elem_type::UNMAP)),
                  uint16_t(near(header.id)),
                  uint32_t(near(length)),
                  near(header.key),
                  near(address),
                  near(0)};
        raw.write(header);
        if (random() % 50 == 0) {
            reinterpret_cast<uint8_t *>(
                    raw.fifo)[random() % (5 * KIB)] = random();
        }
    }

    /* Checks that no byte outside the registered range has changed */
    void check_margins()
    {
        const bytes now = whole.memory->read();

        std::copy_n(&now[MARGIN], SIZE, &whole.memory->model[MARGIN]);
        EXPECT_TRUE(all_buffers_are_right());
    }

    static unsigned num_rounds()
    {
        return 50 * num_seeds(6);
    }

    place whole = {}, inside = {};
    std::mt19937_64 random{1};
};

TEST_P(wire, each_broken_rule_ends_that_client_with_its_cause)
{
    wire_header header = valid(elem_type::MESSAGE);

    expect_refusal("no known type", valid(elem_type(10)));
    expect_refusal("code, size or alignment", valid(elem_type::AMO, 16));
    expect_refusal("code, size or alignment",
                   {elem_type::FETCH, 0, UCT_ATOMIC_OP_LAST, 8,
                    inside.keys.rkey, inside.address(), 0});
    expect_refusal("code, size or alignment",
                   {elem_type::AMO, 0, 0, 8, inside.keys.rkey,
                    inside.address() + 4, 0});
    expect_refusal("outside its registration",
                   {elem_type::AMO, 0, 0, 8, inside.keys.rkey,
                    inside.address() + SIZE, 1});
    expect_refusal("impossible id or length", valid(elem_type::MESSAGE, 8257));
    expect_refusal("impossible length", valid(elem_type::GET, 0));
    expect_refusal("runs past the end",
                   valid(elem_type::INLINE, wire_fifo::SIZE));
    expect_refusal("outside its shared file", valid(elem_type::SHARED));
    expect_refusal("came with no file", valid(elem_type::MAP));
    expect_refusal("with no fence", valid(elem_type::UNMAP));
    header.id = UCT_AM_ID_MAX;
    expect_refusal("impossible id or length", header);

    expect_refusal("lost its stamp", [](raw_peer &raw) {
        raw.send_fifo();
        raw.fifo->tail = 64;
    });
    expect_refusal("has no seal", [](raw_peer &raw) {
        raw.send({WIRE_VERSION, ctrl_type::FIFO},
                 raw_peer::make_file(sizeof(wire_fifo), false));
    });
    expect_refusal("shorter than", [](raw_peer &raw) {
        raw.send({WIRE_VERSION, ctrl_type::FIFO}, raw_peer::make_file(KIB));
    });
    expect_refusal("another version",
                   [](raw_peer &raw) { raw.send({WIRE_VERSION + 1}); });
    expect_refusal("invalid control message", [](raw_peer &raw) {
        raw.send_fifo();
        for (int i = 0; i < 20; ++i) {
            raw.send({WIRE_VERSION, ctrl_type::SHARED_FILE},
                     raw_peer::make_file(KIB));
        }
    });
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(wire, segment_that_is_gone_fails_only_the_copies_from_it)
{
    expect_refusal("cannot be attached", [this](raw_peer &raw) {
        raw.send_fifo();
        raw.write({elem_type::ATTACH, 0, 0, UINT32_MAX, 1, SIZE, 0});
        raw.write(valid(elem_type::MESSAGE));
        raw.write(valid(elem_type::SHARED));
    });
    EXPECT_EQ(1u, e->messages.size());
}

TEST_P(wire, get_that_shrinks_half_way_is_refused)
{
    constexpr uint32_t LARGE = 15 * MIB, SMALL = 1;
    buffer large(kind::HOST, LARGE, false);
    const registration keys = e->register_range(large.at(), LARGE);

    expect_refusal("has shrunk", [&](raw_peer &raw) {
        raw.send_fifo();
        raw.write({elem_type::GET, 0, 0, LARGE, keys.rkey, large.address(), 0});
        e->wait([] { return mapped_size("replay_copy bounce") > 0; });
        memcpy(&raw.fifo->elems[sizeof(uint64_t) +
                                offsetof(wire_header, length)],
               &SMALL, sizeof(SMALL));
    });
    EXPECT_OK(e->deregister(keys));
}

TEST_P(wire, fuzzed_requests_touch_nothing_outside_the_registration)
{
    size_t num_fds = 0, num_refused = 0;

    /* Warm up, because the driver opens fds of its own on first use */
    EXPECT_OK(e->put_short(inside, pageable(8), 8));
    num_fds = count_fds();
    for (unsigned round = 0; round < num_rounds(); ++round) {
        raw_peer raw(*e, false);

        raw.send_fifo();
        write_noise(raw, elem_type::MAP, 0, 0);
        for (int i = 0; i < 6; ++i) {
            const size_t length = 1 + (random() % 8000);
            write_noise(raw, elem_type(1 + (random() % 4)),
                        inside.address() + (random() % (SIZE - length)),
                        length);
            write_noise(raw, elem_type::AMO,
                        inside.address() + (8 * (random() % (SIZE / 8))), 8);
            e->progress();
        }

        raw.send({WIRE_VERSION, ctrl_type::BYE});
        num_refused += (wait_for_end(raw) != UCS_OK);
    }

    take_log();
    check_margins();
    EXPECT_GT(num_refused, num_rounds() / 4);
    EXPECT_GT(e->messages.size(), num_rounds() / 10);
    EXPECT_EQ(num_fds, count_fds());
    EXPECT_EQ(0u, mapped_size("raw file"));
}

TEST_P(wire, fuzzed_replies_touch_nothing_outside_the_get)
{
    constexpr uint64_t REMOTE = 1 << 20;
    const uct_iov_t iov       = inside.iov(SIZE);

    for (unsigned round = 0; round < num_rounds(); ++round) {
        auto raw = std::make_unique<raw_peer>(*e, true);
        completion comp;

        UCS_CHECK(uct_ep_get_zcopy(e->ep, &iov, 1, REMOTE, 1, &comp));
        raw->receive_fifo();
        raw->send_fifo();
        write_noise(*raw, elem_type::MAP, 0, 0);
        for (size_t at = 0; at <= SIZE; at += SIZE / 4) {
            write_noise(*raw, elem_type(2 + (random() % 2)), REMOTE + at,
                        SIZE / 4);
            e->progress();
        }

        raw->client_fifo->done = near(64);
        raw.reset();
        e->wait(comp);
    }

    take_log();
    check_margins();
}

TEST_P(wire, server_that_claims_too_much_fails_the_get)
{
    const uct_iov_t iov = inside.iov(SIZE);

    for (const uint64_t done : {64, 128}) {
        raw_peer raw(*e, true);
        completion comp;

        UCS_CHECK(uct_ep_get_zcopy(e->ep, &iov, 1, MIB, 1, &comp));
        raw.receive_fifo();
        raw.client_fifo->done = done;
        EXPECT_EQ(UCS_ERR_IO_ERROR, e->wait(comp));
        expect_log((done == 64) ? "done before its reply" :
                                  "position is impossible");
    }
}

TEST_P(wire, only_this_machine_namespace_user_and_version_is_reachable)
{
    wire_address address = wire_address::of(*e);

    address.process_id = ~address.process_id;
    const bytes good   = address.packed();
    EXPECT_TRUE(e->can_reach(good));
    for (size_t i = 0; i < good.size(); ++i) {
        bytes changed = good;
        uct_ep_h ep;

        changed[i] ^= 1 + (random() % 255);
        EXPECT_EQ(i >= offsetof(wire_address, process_id),
                  e->can_reach(changed));
        EXPECT_EQ(UCS_ERR_UNREACHABLE, e->try_connect(changed, ep));
        expect_log("cannot connect");
        EXPECT_FALSE(e->can_reach(
                {good.begin(), good.begin() + std::max(i, size_t(1))}));
    }
}

TEST_P(wire, fuzzed_keys_open_nothing)
{
    const bytes good = e->pack_key(inside.keys);

    for (unsigned round = 0; round < num_rounds(); ++round) {
        bytes packed = (round % 2) ? good : random_bytes(good.size());
        uct_rkey_bundle_t bundle;

        packed[random() % packed.size()] ^= 1 + (random() % 255);
        if (uct_rkey_unpack(replay_component(), packed.data(), &bundle) ==
            UCS_OK) {
            EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                      uct_ep_put_short(e->ep, "", 1, inside.address(),
                                       bundle.rkey));
        }
        expect_log("key");
    }
}

TEST_P(wire, process_of_another_user_is_refused)
{
    SKIP_UNLESS(geteuid() == 0, "only root can become another user");

    const wire_address address = wire_address::of(*e);
    const pid_t child          = fork();
    int status                 = 0;

    if (child == 0) {
        wire_ctrl ctrl;
        const int fd = (setuid(65534) == 0) ? raw_peer::connect_to(address) :
                                              -1;
        _exit((recv(fd, &ctrl, sizeof(ctrl), 0) > 0) &&
              (ctrl.status == UCS_ERR_REJECTED));
    }

    e->wait([&] { return waitpid(child, &status, WNOHANG) != 0; });
    EXPECT_EQ(1, WEXITSTATUS(status));
}

TEST_P(wire, busy_clients_are_served_in_turn)
{
    constexpr size_t NUM_CLIENTS = 5, COUNT = 200;
    std::deque<raw_peer> clients;
    size_t served[NUM_CLIENTS] = {};

    open({{"MAX_POLL", "8"}});
    for (size_t i = 0; i < NUM_CLIENTS; ++i) {
        raw_peer &raw = clients.emplace_back(*e, false);
        raw.send_fifo();
        for (size_t count = 0; count < COUNT; ++count) {
            raw.write({elem_type::MESSAGE, 0, entity::AM_ID, 8, i, 0, 0});
        }
    }

    e->on_message = [&](const bytes &message) {
        EXPECT_LE(++served[number_in(message)],
                  *std::min_element(served, served + NUM_CLIENTS) + 8);
    };
    spin_until([&] { return e->messages.size() == (NUM_CLIENTS * COUNT); },
               [&] { EXPECT_LE(e->progress(), 8u); });
}

TEST_P(wire, only_the_last_client_to_go_idle_needs_no_doorbell)
{
    raw_peer raw(*e, false), last(*e, false);

    for (raw_peer *client : {&raw, &last}) {
        client->send_fifo();
        e->wait([&] { return client->fifo->reader_sleeps != 0; });
    }

    raw.write(valid(elem_type::MESSAGE));
    for (const stopwatch clock; clock.seconds() < 0.01;) {
        ASSERT_EQ(0u, e->progress());
    }

    last.write(valid(elem_type::MESSAGE));
    e->wait([&] { return e->messages.size() == 1; });

    raw.send({});
    e->wait([&] { return e->messages.size() == 2; });
}

ENGINE_SUITE(wire, all_engines);
