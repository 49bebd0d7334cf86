/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * ucx_replay/sample.h on each engine. The Python tests hold the host engine
 * against a model, and these hold the GPU's kernels against the host engine.
 */

#include "ring_fixture.h"
#include "seeds.h"

#include <ucx_replay/snapshot.h>

#include <cmath>
#include <numeric>
#include <random>

using field_list = std::vector<ucx_replay_field_t>;

static std::vector<engine> sampling_engines()
{
    std::vector<engine> engines = kernel_engines();

    engines.push_back(main_engines().front());
    return engines;
}

static std::vector<engine> sampling_mocks()
{
    return has_mock() ? kernel_engines() : std::vector<engine>();
}

class sampler_test : public ring_test {
protected:
    using sampler = std::shared_ptr<ucx_replay_sampler>;

    /* For each field, and then the ids, weights, and discounts or masks */
    using outputs = std::vector<std::unique_ptr<buffer>>;

    void SetUp() override
    {
        ring_test::SetUp();
        SKIP_UNLESS((GetParam() == engine::HOST) || has_kernel(),
                    "the build has no kernels");
    }

    const char *device() const
    {
        return ring_params(0, 0).device;
    }

    static ucx_replay_sampler_params_t
    params_for(const char *name, bool is_on_device, bool has_priorities)
    {
        ucx_replay_sampler_params_t params = {};

        params.field_mask =
                (UCX_REPLAY_SAMPLER_FIELD_ALPHA - 1) |
                (has_priorities ? uint64_t(UCX_REPLAY_SAMPLER_FIELD_ALPHA) : 0);
        params.device      = name;
        params.storage     = is_on_device ? UCX_REPLAY_STORAGE_DEVICE :
                                            UCX_REPLAY_STORAGE_HOST;
        params.num_envs    = 1;
        params.frame_stack = 2;
        params.alpha       = 0.7;
        return params;
    }

    static sampler make(const field_list &fields, size_t capacity,
                        const ucx_replay_sampler_params_t &params)
    {
        ucx_replay_sampler_h made;

        UCS_CHECK(ucx_replay_sampler_create(fields.data(), fields.size(),
                                            capacity, &params, &made));
        return {made, ucx_replay_sampler_destroy};
    }

    /* A table of one field, whose value is the step's id */
    sampler numbered(bool is_on_device, size_t capacity) const
    {
        return make({{sizeof(int64_t), UCX_REPLAY_ROLE_DATA}}, capacity,
                    params_for(device(), is_on_device, true));
    }

    static ucs_status_t add_number(const sampler &to, int64_t number,
                                   void *stream = UCX_REPLAY_NO_STREAM)
    {
        const void *values = &number;

        return ucx_replay_sampler_add(to.get(), &values, 1, stream);
    }

    static ucs_status_t sample_into(const sampler &from, const buffer &out,
                                    void *stream = UCX_REPLAY_NO_STREAM)
    {
        void *values = out.at();

        return ucx_replay_sample(from.get(), out.size() / sizeof(int64_t),
                                 &values, nullptr, stream);
    }

    template<typename T> static std::vector<T> numbers_in(const buffer &memory)
    {
        const bytes content = memory.read();
        std::vector<T> numbers(content.size() / sizeof(T));

        memcpy(numbers.data(), content.data(), content.size());
        return numbers;
    }

    template<typename T>
    static std::unique_ptr<buffer>
    holding(kind type, const std::vector<T> &numbers)
    {
        const auto *start = reinterpret_cast<const uint8_t *>(numbers.data());
        auto memory       = std::make_unique<buffer>(type,
                                                     numbers.size() * sizeof(T));

        write(*memory, bytes(start, start + memory->size()));
        return memory;
    }

    static outputs sample(const sampler &from, const field_list &fields,
                          kind type, size_t count, ucx_replay_batch_t batch)
    {
        const size_t num_steps = count * std::max(batch.length, 1u);
        std::vector<void *> values;
        outputs out;

        const auto add = [&](size_t size) {
            values.push_back(
                    out.emplace_back(std::make_unique<buffer>(type, size))
                            ->at());
            return values.back();
        };

        for (const ucx_replay_field_t &field : fields) {
            add(num_steps * field.size);
        }

        batch.ids       = static_cast<int64_t *>(add(count * sizeof(int64_t)));
        batch.weights   = static_cast<float *>(add(count * sizeof(float)));
        batch.discounts = static_cast<float *>(
                add(batch.length ? num_steps : (count * sizeof(float))));
        batch.masks       = reinterpret_cast<uint8_t *>(batch.discounts);
        batch.field_mask |= UCX_REPLAY_BATCH_FIELD_IDS |
                            UCX_REPLAY_BATCH_FIELD_WEIGHTS |
                            (batch.length ? UCX_REPLAY_BATCH_FIELD_MASKS :
                                            UCX_REPLAY_BATCH_FIELD_DISCOUNTS);
        UCS_CHECK(ucx_replay_sample(from.get(), count, values.data(), &batch,
                                    UCX_REPLAY_NO_STREAM));
        return out;
    }
};

/* Gives a sampler on the engine and one on the host the same random calls */
class sampler_pair : public sampler_test {
protected:
    size_t below(size_t limit)
    {
        return m_random() % limit;
    }

    void run(unsigned seed)
    {
        const bool has_priorities          = (seed % 4) >= 2;
        ucx_replay_sampler_params_t params = params_for(device(), seed % 2,
                                                        has_priorities);

        m_random.seed(params.seed = seed);
        choose_fields();
        m_num_envs = params.num_envs = 1 + below(5);
        m_num_added                  = 0;
        const size_t capacity = m_num_envs + below((seed % 3) ? 300 : 30000);
        m_ours                = make(m_fields, capacity, params);
        params.device         = "host";
        m_host                = make(m_fields, capacity, params);

        for (int turn = 0; (turn < 12) && !HasFailure(); ++turn) {
            add(below(2) ? 1 : (1 + below(300)));
            if (below(4) == 0) {
                params.device  = device();
                params.storage = below(2) ? UCX_REPLAY_STORAGE_HOST :
                                            UCX_REPLAY_STORAGE_DEVICE;
                m_ours = restored(m_ours, make(m_fields, capacity, params),
                                  capacity);
            }

            compare_samples();
            if (has_priorities) {
                update(below(8) ? (1 + below(40)) : 5000);
            }
        }

        m_ours = m_host = nullptr;
    }

private:
    /* Any alignment, with observations both in the row and in frames */
    void choose_fields()
    {
        const size_t sizes[] = {1, 3, 4, 16, 20, 128, 1001};
        const size_t obs     = below(2) ? (2 * (1 + below(100))) :
                                          (2 * (512 + below(900)));

        m_fields = {{obs, below(2) ? UCX_REPLAY_ROLE_OBS :
                                     UCX_REPLAY_ROLE_STACKED_OBS},
                    {obs, UCX_REPLAY_ROLE_NEXT_OBS},
                    {8, below(2) ? UCX_REPLAY_ROLE_REWARD_FLOAT :
                                   UCX_REPLAY_ROLE_REWARD_DOUBLE},
                    {1 + (3 * below(2)), UCX_REPLAY_ROLE_END}};
        for (size_t i = below(5); i > 0; --i) {
            m_fields.push_back(
                    {sizes[below(std::size(sizes))], UCX_REPLAY_ROLE_DATA});
        }

        m_frames = {random_bytes(obs / 2), random_bytes(obs / 2),
                    random_bytes(obs / 2)};
        std::shuffle(m_fields.begin(), m_fields.end(), m_random);
    }

    bytes random_values(const ucx_replay_field_t &field, size_t count)
    {
        bytes values = random_bytes(count * field.size);

        for (size_t at = 0; at < values.size(); ++at) {
            if (field.role == UCX_REPLAY_ROLE_END) {
                values[at] = (below(30) == 0);
            } else if (field.role >= UCX_REPLAY_ROLE_REWARD_FLOAT) {
                values[at] &= 0xbf; /* finite */
            } else if ((field.role != UCX_REPLAY_ROLE_DATA) &&
                       ((at % (field.size / 2)) == 0) && below(6)) {
                const bytes &frame = m_frames[below(m_frames.size())];
                std::copy(frame.begin(), frame.end(), &values[at]);
            }
        }

        return values;
    }

    void add(size_t num_steps)
    {
        ucx_replay_sampler_attr_t attr = {};
        std::vector<const void *> on_host, anywhere;
        std::vector<bytes> values;
        outputs copies;

        attr.field_mask = UCX_REPLAY_SAMPLER_ATTR_FIELD_HOST_VALUES;
        UCS_CHECK(ucx_replay_sampler_query(m_ours.get(), &attr));
        for (const ucx_replay_field_t &field : m_fields) {
            on_host.push_back(
                    values.emplace_back(
                                  random_values(field, num_steps * m_num_envs))
                            .data());
            anywhere.push_back(
                    (attr.needs_host_values || below(2)) ?
                            on_host.back() :
                            copies.emplace_back(
                                          holding(target_kind(), values.back()))
                                    ->at());
        }

        UCS_CHECK(ucx_replay_sampler_add(m_ours.get(), anywhere.data(),
                                         num_steps, UCX_REPLAY_NO_STREAM));
        UCS_CHECK(ucx_replay_sampler_add(m_host.get(), on_host.data(),
                                         num_steps, nullptr));
        m_num_added += num_steps * m_num_envs;
    }

    sampler restored(const sampler &from, sampler to, size_t capacity)
    {
        std::vector<ucx_replay_framing_t> framings(m_fields.size());
        std::vector<int64_t> last_ids(m_num_envs);
        std::vector<float> masses(capacity);
        ucx_replay_state_t state = {};

        state.field_mask = UCX_REPLAY_STATE_FIELD_COUNTERS |
                           UCX_REPLAY_STATE_FIELD_LAST_IDS |
                           UCX_REPLAY_STATE_FIELD_MASSES |
                           UCX_REPLAY_STATE_FIELD_FRAMINGS;
        state.last_ids = last_ids.data();
        state.masses   = masses.data();
        state.framings = framings.data();
        UCS_CHECK(ucx_replay_state_get(from.get(), &state));

        const size_t count = std::min(state.head, capacity),
                     first = state.head - count;
        std::vector<int32_t> distances(count);
        std::vector<bytes> columns;
        std::vector<void *> values;

        values.reserve(m_fields.size());
        for (size_t i = 0; i < m_fields.size(); ++i) {
            values.push_back(
                    columns.emplace_back(count *
                                         (framings[i].set ?
                                                  (4ul * framings[i].depth) :
                                                  m_fields[i].size))
                            .data());
        }

        UCS_CHECK(ucx_replay_steps_read(from.get(), first, count, values.data(),
                                        distances.data()));
        for (size_t i = 0; i < m_fields.size(); ++i) {
            const auto *numbers = static_cast<uint32_t *>(values[i]);
            const size_t size   = m_fields[i].size / framings[i].depth,
                         total = framings[i].set ? (count * framings[i].depth) :
                                                   0;
            bytes frames((total * size) + 1);

            for (size_t j = 0; j < total; ++j) {
                if (j == 0) {
                    UCS_CHECK(ucx_replay_frames_read(from.get(),
                                                     framings[i].set, numbers,
                                                     total, frames.data()));
                }
                UCS_CHECK(ucx_replay_frames_write(to.get(), framings[i].set,
                                                  numbers[j], 1,
                                                  &frames[j * size]));
            }
        }

        state.field_mask &= ~uint64_t(UCX_REPLAY_STATE_FIELD_FRAMINGS);
        UCS_CHECK(ucx_replay_steps_write(to.get(), first, count, values.data(),
                                         distances.data()));
        UCS_CHECK(ucx_replay_state_set(to.get(), &state));
        EXPECT_REFUSED(UCS_ERR_BUSY, "cannot be restored",
                       ucx_replay_state_set(to.get(), &state));
        return to;
    }

    void compare_samples()
    {
        const size_t count       = 1 + below(below(4) ? 10 : 150);
        ucx_replay_batch_t batch = {};

        if (below(3) == 0) {
            batch.field_mask = UCX_REPLAY_BATCH_FIELD_FLAGS |
                               UCX_REPLAY_BATCH_FIELD_LENGTH;
            batch.flags  = below(2);
            batch.length = 1 + below((count < 3) ? 600 : 12);
        } else {
            batch.field_mask = UCX_REPLAY_BATCH_FIELD_N_STEP;
            batch.n_step     = below(2) ? 1 : (1 + below(9));
        }

        /* Some of these have no step */
        std::vector<int64_t> ids(count);
        std::generate(ids.begin(), ids.end(),
                      [this] { return below(m_num_added + 4) - 2; });
        const auto given    = holding(target_kind(), ids);
        batch.field_mask   |= below(4) ?
                                      0 :
                                      uint64_t(UCX_REPLAY_BATCH_FIELD_GIVEN_IDS);
        batch.given_ids     = reinterpret_cast<int64_t *>(given->at());
        const outputs ours  = sample(m_ours, m_fields, target_kind(), count,
                                     batch);
        batch.given_ids     = ids.data();
        const outputs host = sample(m_host, m_fields, kind::HOST, count, batch);

        for (size_t i = 0; i < ours.size(); ++i) {
            SCOPED_TRACE("output " + std::to_string(i));
            EXPECT_BYTES(host[i]->read(), ours[i]->read());
        }
    }

    void update(size_t count)
    {
        std::vector<int64_t> ids(count);
        std::vector<float> priorities(count);

        for (size_t i = 0; i < count; ++i) {
            ids[i]        = int64_t(below(m_num_added));
            priorities[i] = float(below(10000)) / 1000;
        }

        UCS_CHECK(ucx_replay_update_priorities(m_host.get(), count, ids.data(),
                                               priorities.data(), nullptr));
        UCS_CHECK(ucx_replay_update_priorities(
                m_ours.get(), count,
                reinterpret_cast<int64_t *>(holding(target_kind(), ids)->at()),
                reinterpret_cast<float *>(
                        holding(target_kind(), priorities)->at()),
                UCX_REPLAY_NO_STREAM));
    }

    std::mt19937 m_random;
    field_list m_fields;
    std::vector<bytes> m_frames;
    size_t m_num_envs = 0, m_num_added = 0;
    sampler m_ours, m_host;
};
ENGINE_SUITE(sampler_pair, kernel_engines);

TEST_P(sampler_pair, give_the_same_batches)
{
    for_seeds(12, [this](unsigned seed) { run(seed); });
}

class sampler_calls : public sampler_test {};
ENGINE_SUITE(sampler_calls, sampling_engines);

TEST_P(sampler_calls, refuse_a_wrong_description)
{
    const auto create = [&](ucx_replay_field_t field, size_t capacity,
                            double alpha = 1) {
        ucx_replay_sampler_params_t params = params_for(device(), false, true);
        ucx_replay_sampler_h made;

        params.alpha = alpha;
        return ucx_replay_sampler_create(&field, 1, capacity, &params, &made);
    };

    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "capacity is 0",
                   create({1, UCX_REPLAY_ROLE_DATA}, 0));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "field 0 has 0 bytes",
                   create({0, UCX_REPLAY_ROLE_DATA}, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "a multiple of 2",
                   create({7, UCX_REPLAY_ROLE_STACKED_OBS}, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "a multiple of 8",
                   create({4, UCX_REPLAY_ROLE_REWARD_DOUBLE}, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "alpha is nan",
                   create({1, UCX_REPLAY_ROLE_DATA}, 1, NAN));
    EXPECT_REFUSED(UCS_ERR_NO_MEMORY, "1000000000 steps of 1048576 bytes needs",
                   create({MIB, UCX_REPLAY_ROLE_DATA}, 1000000000));
}

TEST_P(sampler_calls, refuse_a_wrong_batch_and_go_on)
{
    const buffer out(target_kind(), 8), on_host(kind::HOST, 8);
    void *values             = out.at();
    ucx_replay_batch_t batch = {};

    for (const bool is_on_device : {false, true}) {
        const sampler table = numbered(is_on_device, 4);
        const auto sample   = [&](uint64_t fields) {
            batch.field_mask = fields;
            return ucx_replay_sample(table.get(), 1, &values, &batch,
                                       UCX_REPLAY_NO_STREAM);
        };

        EXPECT_REFUSED(UCS_ERR_NO_ELEM, "the table is empty", sample(0));
        EXPECT_OK(add_number(table, 7));
        batch.ids = reinterpret_cast<int64_t *>(out.at(1));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "not aligned",
                       sample(UCX_REPLAY_BATCH_FIELD_IDS));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "n_step is 0",
                       sample(UCX_REPLAY_BATCH_FIELD_N_STEP));
        EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "field_mask", sample(UCS_BIT(40)));
        if (target_kind() != kind::HOST) {
            EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is in host memory",
                           sample_into(table, on_host));
        }

        EXPECT_OK(sample(0));
        EXPECT_EQ(7, numbers_in<int64_t>(out)[0]);
    }
}

TEST_P(sampler_calls, drop_a_bad_priority_and_keep_the_rest)
{
    const sampler table = numbered(false, 4);
    const buffer out(target_kind(), 80);
    const auto update = [&](int64_t id, float priority) {
        return ucx_replay_update_priorities(
                table.get(), 2,
                reinterpret_cast<int64_t *>(
                        holding<int64_t>(target_kind(), {0, id})->at()),
                reinterpret_cast<float *>(
                        holding<float>(target_kind(), {0, priority})->at()),
                UCX_REPLAY_NO_STREAM);
    };

    EXPECT_OK(add_number(table, 0));
    EXPECT_OK(add_number(table, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_ADDR, "no step has had its id",
                   update(2, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_ADDR, "no step has had its id",
                   update(-1, 1));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "NaN or infinite", update(1, NAN));
    EXPECT_OK(sample_into(table, out));
    EXPECT_EQ(std::vector<int64_t>(10, 1), numbers_in<int64_t>(out));
}

TEST_P(sampler_calls, take_a_writers_steps_until_the_sampler_is_gone)
{
    std::vector<int64_t> numbers(300000);
    const void *values = numbers.data();
    const buffer out(target_kind(), 800);
    char handle[UCX_REPLAY_HANDLE_SIZE];
    ucx_replay_writer_h writer;

    std::iota(numbers.begin(), numbers.end(), 0);
    for (const bool is_on_device : {false, true}) {
        sampler table = numbered(is_on_device, 100);

        UCS_CHECK(ucx_replay_sampler_share(table.get(), handle));
        UCS_CHECK(ucx_replay_writer_open(handle, 3, MAX_WAIT, &writer));
        EXPECT_GE(ucx_replay_writer_add(writer, &values, numbers.size() / 3, 0),
                  UCS_OK);
        EXPECT_OK(ucx_replay_writer_flush(writer, MAX_WAIT));
        EXPECT_OK(sample_into(table, out));
        const std::vector<int64_t> drawn = numbers_in<int64_t>(out);
        EXPECT_TRUE(std::is_permutation(drawn.begin(), drawn.end(),
                                        numbers.end() - 100));

        table = nullptr;
        EXPECT_REFUSED(UCS_ERR_CONNECTION_RESET, "has closed",
                       ucx_replay_writer_add(writer, &values, 1, MAX_WAIT));
        ucx_replay_writer_close(writer);
        EXPECT_REFUSED(UCS_ERR_UNREACHABLE, "has closed",
                       ucx_replay_writer_open(handle, 1, MAX_WAIT, &writer));
    }

    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "handle is not",
                   ucx_replay_writer_open("", 1, MAX_WAIT, &writer));
}

TEST_P(sampler_calls, pass_priorities_between_learners)
{
    const sampler owner = numbered(false, 4);
    const buffer out(target_kind(), 80);
    ucx_replay_sampler_params_t params = params_for(device(), false, false);
    char handle[UCX_REPLAY_HANDLE_SIZE];
    ucx_replay_sampler_h attached;

    params.field_mask = UCX_REPLAY_SAMPLER_FIELD_DEVICE;
    UCS_CHECK(ucx_replay_sampler_share(owner.get(), handle));
    UCS_CHECK(ucx_replay_sampler_attach(handle, &params, MAX_WAIT, &attached));
    const sampler learners[] = {owner, {attached, ucx_replay_sampler_destroy}};

    /* In turn, each leaves only the newest step a priority */
    EXPECT_OK(add_number(owner, 0));
    for (int64_t id = 1; id < 10; ++id) {
        const sampler &one = learners[id % 2], &peer = learners[1 - (id % 2)];

        EXPECT_OK(add_number(one, id));
        EXPECT_OK(ucx_replay_update_priorities(
                one.get(), 1,
                reinterpret_cast<int64_t *>(
                        holding<int64_t>(target_kind(), {id - 1})->at()),
                reinterpret_cast<float *>(
                        holding<float>(target_kind(), {0})->at()),
                UCX_REPLAY_NO_STREAM));
        EXPECT_OK(ucx_replay_update_priorities(peer.get(), 0, nullptr, nullptr,
                                               UCX_REPLAY_NO_STREAM));
        EXPECT_OK(sample_into(peer, out));
        EXPECT_EQ(std::vector<int64_t>(10, id), numbers_in<int64_t>(out));
    }
}

class sampler_streams : public sampler_test {};
ENGINE_SUITE(sampler_streams, kernel_engines);

TEST_P(sampler_streams, do_not_let_a_later_add_change_a_batch)
{
    const buffer out(target_kind(), 32);
    user_stream stream;

    for (const bool is_on_device : {false, true}) {
        const sampler table = numbered(is_on_device, 1);

        /* A kernel's first launch may wait for the whole device */
        EXPECT_OK(add_number(table, 0));
        EXPECT_OK(sample_into(table, out));
        stream.pause();
        EXPECT_OK(add_number(table, 1, stream.handle));
        EXPECT_OK(sample_into(table, out, stream.handle));
        EXPECT_OK(add_number(table, 2, stream.handle));
        stream.resume();
        stream.finish();
        EXPECT_EQ(std::vector<int64_t>(4, 1), numbers_in<int64_t>(out));
    }
}

TEST_P(sampler_streams, draw_again_if_a_step_is_overwritten_first)
{
    const sampler table = numbered(false, 1);
    const buffer out(target_kind(), 32);
    user_stream stream;

    EXPECT_OK(add_number(table, 0));
    EXPECT_OK(sample_into(table, out));
    stream.pause();
    EXPECT_OK(sample_into(table, out, stream.handle));
    for (int64_t number = 1; number <= 100000; ++number) {
        UCS_CHECK(add_number(table, number));
    }

    stream.resume();
    stream.finish();
    EXPECT_EQ(std::vector<int64_t>(4, 100000), numbers_in<int64_t>(out));
}

TEST_P(sampler_streams, may_capture_a_sample_but_no_add_to_the_device)
{
    const sampler table = numbered(true, 4);
    const buffer out(target_kind(), 32);
    ucx_replay_sampler_attr_t attr = {};
    const user_stream stream;

    EXPECT_OK(add_number(table, 0));
    gpu().begin_capture(stream.handle);
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot capture an add",
                   add_number(table, 1, stream.handle));
    EXPECT_OK(sample_into(table, out, stream.handle));
    gpu().end_capture(stream.handle);
    stream.finish();

    attr.field_mask = UCX_REPLAY_SAMPLER_ATTR_FIELD_IS_CAPTURED;
    EXPECT_OK(ucx_replay_sampler_query(table.get(), &attr));
    EXPECT_TRUE(attr.is_captured);
}

class sampler_survives : public sampler_test {};
ENGINE_SUITE(sampler_survives, sampling_mocks);

/* The fixture checks that nothing leaks, and that the driver is not misused */
TEST_P(sampler_survives, a_failure_of_any_call_to_the_driver)
{
    const ucx_replay_field_t field = {sizeof(int64_t), UCX_REPLAY_ROLE_DATA};
    const buffer out(target_kind(), 8);

    for (const bool is_on_device : {false, true}) {
        const ucx_replay_sampler_params_t params =
                params_for(device(), is_on_device, true);
        bool has_failed = true;

        for (int64_t nth = 1; has_failed && !HasFailure(); ++nth) {
            SCOPED_TRACE(nth);
            ucx_replay_sampler_h made = nullptr;

            the_mock.fail(nullptr, nth, false);
            ucs_status_t status = ucx_replay_sampler_create(&field, 1, 4,
                                                            &params, &made);
            {
                const sampler table(made, ucx_replay_sampler_destroy);
                status = (status == UCS_OK) ? add_number(table, nth) : status;
                status = (status == UCS_OK) ? sample_into(table, out) : status;
            }

            has_failed = the_mock.heal();
            take_log();
            EXPECT_TRUE((status == UCS_OK) ?
                                (numbers_in<int64_t>(out)[0] == nth) :
                                has_failed);
        }
    }
}
